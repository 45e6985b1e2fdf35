// Serves an encoder that `plait.torch.export` has written, with no Python and no torch. It answers
// each line of token ids with a line of numbers: the mean of their embeddings, scaled to length 1.
//
//   echo 101 7592 2088 102 | serve_encoder minilm.plait

#include <cmath>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "plait/plait.hpp"

namespace {

using Ids = std::vector<std::int64_t>;

Ids parse_ids(const std::string& line) {
  Ids ids;
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    if (word.size() > 18 || word.find_first_not_of("0123456789") != std::string::npos)
      throw std::invalid_argument('"' + word + "\" is no token id");
    ids.push_back(std::stoll(word));
  }
  if (ids.empty()) throw std::invalid_argument("the line has no token ids");
  return ids;
}

/// Its inputs are [batch, length], and the first has the ids. Its first output is [batch, length,
/// width].
class Encoder {
 public:
  explicit Encoder(const plait::Graph& graph)
      : inputs_(graph.inputs()), outputs_(graph.outputs()), compiled_(plait::Runtime(), graph) {
    if (inputs_.empty() || outputs_.empty() || outputs_[0].sizes.size() != 3)
      throw std::invalid_argument("the graph does not turn token ids into [batch, length, width]");
  }

  std::vector<float> embed(const Ids& ids) {
    const Ids ones(ids.size(), 1);
    const Ids zeros(ids.size(), 0);
    std::vector<plait::ConstBuffer> inputs{ids};
    for (const plait::Port& port : std::span(inputs_).subspan(1))
      inputs.emplace_back(port.name == "attention_mask" ? ones : zeros);

    std::vector<plait::SizeValue> sizes;
    const std::vector shapes(inputs.size(), plait::Shape{1, std::ssize(ids)});
    plait::find_sizes(inputs_, shapes, sizes);
    std::vector<std::vector<float>> results;
    for (const plait::Port& port : outputs_) {
      const plait::Shape shape = port.sizes.with(sizes);
      results.emplace_back(
          std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies()));
    }
    compiled_.run(inputs, std::vector<plait::Buffer>(results.begin(), results.end()), sizes);

    std::vector<float> sum(results[0].size() / ids.size());
    for (std::size_t i = 0; i < results[0].size(); ++i) sum[i % sum.size()] += results[0][i];
    const float length = std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0F));
    for (float& value : sum) value /= length > 0 ? length : 1;
    return sum;
  }

 private:
  std::vector<plait::Port> inputs_;
  std::vector<plait::Port> outputs_;
  plait::CompiledGraph compiled_;
};

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("usage: serve_encoder MODEL < LINES_OF_TOKEN_IDS");
  Encoder encoder(plait::Graph::load(arguments[1]));
  int status = 0;
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    try {
      for (const char* gap = ""; const float value : encoder.embed(parse_ids(line)))
        std::cout << std::exchange(gap, " ") << value;
    } catch (const std::exception& error) {
      std::cout << "error: " << error.what();
      status = 1;
    }
  }
  return status;
} catch (const std::exception& error) {
  std::cerr << "serve_encoder: " << error.what() << '\n';
  return 2;
}
