#pragma once

// An operator is one file here, and its two mentions below.

#include <array>

#include "interfaces/graph/operator.hpp"

namespace plait::operators {

Operator adaptive_average_pool();
Operator argmax();
Operator argmin();
Operator attention();
Operator attention_gradient();
Operator average_pool();
Operator concat();
Operator convolution();
Operator cumsum();
Operator gather_gradient();
Operator layer_norm();
Operator max_pool();
Operator mean();
Operator packed_matmul();
Operator pad();
Operator patches();
Operator put();
Operator quantized_matmul();
Operator rms_norm();
Operator scatter();
Operator scatter_add();
Operator softmax();
Operator take_along_axis();
Operator topk();
Operator tril();
Operator triu();
Operator winograd_convolution();

inline constexpr std::array all{adaptive_average_pool,
                                argmax,
                                argmin,
                                attention,
                                attention_gradient,
                                average_pool,
                                concat,
                                convolution,
                                cumsum,
                                gather_gradient,
                                layer_norm,
                                max_pool,
                                mean,
                                packed_matmul,
                                pad,
                                patches,
                                put,
                                quantized_matmul,
                                rms_norm,
                                scatter,
                                scatter_add,
                                softmax,
                                take_along_axis,
                                topk,
                                tril,
                                triu,
                                winograd_convolution};

}  // namespace plait::operators
