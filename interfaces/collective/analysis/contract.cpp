#include "interfaces/collective/analysis/contract.hpp"

#include <fmt/format.h>

#include <array>

namespace plait {

Contract::Contract(const JobGraph& job, int root)
    : collective_(job.collective() == Collective::barrier ? Collective::all_reduce
                                                          : even_form(job.collective())),
      has_equal_blocks_(job.collective() == Collective::all_to_all),
      root_(root),
      parts_(job.header(0).parts),
      slice_count_(parts_ * job.blocks()) {}

bool Contract::has_input(int rank, std::uint32_t slice) const {
  if (collective_ == Collective::broadcast || collective_ == Collective::scatter)
    return rank == root_;
  if (collective_ == Collective::all_gather || collective_ == Collective::gather)
    return rank == owner_of(slice);
  return true;
}

bool Contract::has_output(int rank, std::uint32_t slice) const {
  if (collective_ == Collective::reduce || collective_ == Collective::gather) return rank == root_;
  if (collective_ == Collective::reduce_scatter || collective_ == Collective::scatter)
    return rank == owner_of(slice);
  return true;
}

Origin Contract::wanted_in(int rank, std::uint32_t slice) const {
  if (reduces(collective_)) return {every_rank, slice};
  if (collective_ == Collective::all_to_all)
    return {owner_of(slice), (rank * parts_) + (slice % parts_)};
  const bool from_root = collective_ == Collective::broadcast || collective_ == Collective::scatter;
  return {from_root ? root_ : owner_of(slice), slice};
}

std::uint64_t Contract::length_of(int rank, Operand slice) const {
  if (collective_ != Collective::all_to_all) return slice.index;
  if (has_equal_blocks_) return slice.index % parts_;
  const Origin origin =
      slice.kind == Operand::Kind::input ? Origin{rank, slice.index} : wanted_in(rank, slice.index);
  return (static_cast<std::uint64_t>(origin.rank) * slice_count_) + origin.slice;
}

std::string describe(Operand operand) {
  constexpr std::array kinds{"input slice", "output slice", "scratch slot", "the link to rank"};
  return fmt::format("{} {}", kinds.at(static_cast<std::size_t>(operand.kind)), operand.index);
}

}  // namespace plait
