// Fills in the types, shapes and valid shapes that a graph leaves out.

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/check.hpp"
#include "interfaces/graph/inference.hpp"

namespace plait {
namespace {

using namespace ir;

void infer_shapes(Graph& graph, const PassContext& /*context*/) { infer_all(graph); }

}  // namespace

const Pass passes::shape_inference{
    .name = "shape_inference", .run = infer_shapes, .post_check = check};

}  // namespace plait
