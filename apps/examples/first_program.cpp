// Run it with: plait launch --ranks 2 -- ./first_program
#include <cstdio>
#include <vector>

#include "plait/plait.hpp"

int main() {
  const plait::Runtime runtime;
  auto world = plait::Communicator::from_environment(runtime);
  std::vector<float> values(1024, static_cast<float>(world.rank() + 1));
  world.all_reduce(values, values);
  std::printf("rank %d of %d: the sum is %g\n", world.rank(), world.size(), values[0]);
}
