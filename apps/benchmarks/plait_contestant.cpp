// Plait's side of the race: the shared library, through the public API, with default settings.

#include <cstdio>
#include <exception>

#include "apps/benchmarks/contestant.hpp"
#include "apps/cli/measure/plait_group.hpp"
#include "plait/plait.hpp"

int main(int count, char** words) try {
  plait::Heat heat({words, static_cast<std::size_t>(count)});
  const plait::Runtime runtime;
  auto world = plait::Communicator::from_environment(runtime);
  heat.take_place(world.rank(), world.size());
  if (world.rank() == 0) std::printf("library Plait %s\n", plait::version());
  heat.run(plait::PlaitGroup(world), heat.shared_buffers()
                                         ? plait::shared_arena(runtime, heat.largest_size())
                                         : plait::private_arena(heat.largest_size()));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
