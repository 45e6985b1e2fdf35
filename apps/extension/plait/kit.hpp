#pragma once

// For testing a part with GoogleTest. See docs/testing-parts.md.

#include "apps/kit/check_tests.hpp"
#include "apps/kit/component_test.hpp"
#include "apps/kit/conformance/conformance.hpp"
#include "apps/kit/replay.hpp"
#include "apps/library/parts.hpp"
#include "plait/actor.hpp"
#include "plait/plait.hpp"
