// An MPI's side of the race. race.py compiles it once for each MPI.

#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <exception>
#include <limits>
#include <stdexcept>

#include "apps/benchmarks/contestant.hpp"

namespace plait {
namespace {

MPI_Datatype mpi_type(DataType type) {
  const std::array types{MPI_INT8_T,        MPI_INT16_T,       MPI_INT32_T,  MPI_INT64_T,
                         MPI_UINT8_T,       MPI_UINT16_T,      MPI_UINT32_T, MPI_UINT64_T,
                         MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_FLOAT,    MPI_DOUBLE};
  return types.at(static_cast<std::size_t>(type));
}

/// MPI as the `Group` that `measure` drives. A failed call ends the job, which is MPI's default.
class MpiGroup {
 public:
  /// An in-place reduce-scatter leaves its result at the start of the buffer, not in the own block.
  static constexpr Placement in_place = Placement::in_place_at_start;

  static void barrier() { MPI_Barrier(MPI_COMM_WORLD); }
  static double maximum(double value) { return reduce(value, MPI_MAX); }
  static double total(double value) { return reduce(value, MPI_SUM); }

  template <class Use>
  static void with_call(const Trial& trial, Use use) {
    if (trial.layout().count > std::numeric_limits<int>::max()) {
      throw std::invalid_argument("MPI counts elements in an int");
    }
    const int count = static_cast<int>(trial.layout().count);
    MPI_Datatype type = mpi_type(trial.workload().type);
    const void* in = trial.in_place() ? MPI_IN_PLACE : trial.input().data;
    void* out = trial.output().data;
    switch (trial.workload().collective.value()) {
      case Collective::all_reduce:
        return use([&] { MPI_Allreduce(in, out, count, type, MPI_SUM, MPI_COMM_WORLD); });
      case Collective::all_gather:
        return use([&] { MPI_Allgather(in, count, type, out, count, type, MPI_COMM_WORLD); });
      case Collective::reduce_scatter:
        if (trial.in_place()) out = trial.input().data;
        return use(
            [&] { MPI_Reduce_scatter_block(in, out, count, type, MPI_SUM, MPI_COMM_WORLD); });
      case Collective::broadcast:
        out = trial.broadcast_buffer().data;
        return use([&] { MPI_Bcast(out, count, type, trial.workload().root, MPI_COMM_WORLD); });
      case Collective::all_to_all:
        return use([&] { MPI_Alltoall(in, count, type, out, count, type, MPI_COMM_WORLD); });
      default:
        throw std::invalid_argument("this collective is not raced");
    }
  }

 private:
  static double reduce(double value, MPI_Op op) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, op, MPI_COMM_WORLD);
    return value;
  }
};

void print_library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  std::printf("library %.*s\n", static_cast<int>(std::strcspn(text.data(), ",\n")), text.data());
}

}  // namespace
}  // namespace plait

int main(int count, char** words) try {
  MPI_Init(&count, &words);
  plait::Heat heat({words, static_cast<std::size_t>(count)});
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  heat.take_place(rank, ranks);
  if (rank == 0) plait::print_library();
  heat.run(plait::MpiGroup(), plait::private_arena(heat.largest_size()));
  MPI_Finalize();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
