// A plugin of another interface version. Its function must never be called.

#include <cstdlib>

#pragma GCC visibility push(default)
extern "C" const char* plait_interface_version() { return "0123456789ab"; }
extern "C" void plait_plugin(void* /*registry*/) { std::abort(); }
#pragma GCC visibility pop
