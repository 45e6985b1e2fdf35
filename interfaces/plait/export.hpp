#pragma once

/// Marks what libplait exports; everything else in it is hidden.
#define PLAIT_API __attribute__((visibility("default")))
