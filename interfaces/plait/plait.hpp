#pragma once

// The whole public API.

#include "plait/buffer.hpp"
#include "plait/communicator.hpp"
#include "plait/error.hpp"
#include "plait/graph.hpp"
#include "plait/kernel.hpp"
#include "plait/runtime.hpp"
#include "plait/store.hpp"
#include "plait/stream.hpp"
#include "plait/timeline.hpp"
#include "plait/trace.hpp"
#include "plait/tuning.hpp"
