#pragma once

// Which products go to the matrix units, and how their operands get there.

#include "platform/devices/cuda/printing/plan.hpp"

namespace plait::cuda {

/// One product of 16-bit matrices of constant size.
bool suits_matrix_units(const Step& step);

/// The passes bring an operand through a chip's buffers, but panels are filled straight from where
/// it lies. So this has the product read the first source, and leaves only the copies' bounds.
void skip_operand_copies(Plan& plan, std::size_t product);

Staging staging_for(const ThreadLayout& layout, const View& operand, std::size_t side);

/// Whether the next trip of the loop around the product can tell where this operand will lie.
bool can_prefetch(const Plan& plan, const Step& product, const View& operand);

}  // namespace plait::cuda
