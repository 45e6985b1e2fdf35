#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <vector>

#include "interfaces/graph/kernel.hpp"

namespace plait::cuda {

/// A place in a kernel that can fail, and what the values that it reports mean.
struct FaultSite {
  enum class Kind : std::uint8_t {
    window,   ///< The offset, the extents and the whole shape.
    root,     ///< None.
    check,    ///< The index and the extent.
    index,    ///< The index, the axis and the extent.
    count,    ///< The count, the axis and the extent.
    overflow  ///< None.
  };

  Kind kind;
  const ir::Operation* operation = nullptr;
  ir::TensorId tensor = 0;
};

[[noreturn]] void refuse_at(const ir::Graph& graph, const FaultSite& site,
                            std::span<const std::int64_t> values);

/// The text of a kernel's body. Its names are numbered as they come, and no user's text is in it,
/// so that kernels which do the same have the same text.
class Code {
 public:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_.append(2 * scopes_.size(), ' ');
    (text_ += fmt::format(format, std::forward<Arguments>(arguments)...)) += '\n';
  }
  void open(std::string_view head = {});
  /// For a scope in which a variable has another value.
  void open_apart(std::string_view head);
  void close(std::string_view tail = {});

  std::string fresh_name(std::string_view stem);
  std::string variable(std::uint32_t number);
  /// A size that the launch brings.
  void add_name(const std::string& size, std::string name) { names_[size] = std::move(name); }

  /// A number or a name, after the lines that compute it. It fails the block if that overflows.
  std::string size(const Size& size);
  /// The same, but it may be `overflowed`.
  std::string unchecked(const Size& size);

  /// All of a block's threads must agree on the condition; the block then ends.
  void fail_if(std::string_view condition, FaultSite site,
               const std::vector<std::string>& values = {});
  /// A statement for one thread.
  std::string report(FaultSite site, const std::vector<std::string>& values);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::vector<FaultSite>& sites() const { return sites_; }

 private:
  struct Scope {
    bool is_apart = false;
    std::map<std::string, std::string> values = {};
  };

  [[nodiscard]] const std::string* find(const std::string& key) const;
  std::string define(const std::string& key, const std::string& expression);
  std::string atom(const ir::Atom& atom);

  std::string text_;
  std::vector<Scope> scopes_{1};
  std::map<std::string, int, std::less<>> counters_;
  std::map<std::uint32_t, std::string> variables_;
  std::map<std::string, std::string> names_;
  std::vector<FaultSite> sites_;
};

/// As its wide type.
std::string literal(Number number, DataType type);
/// Joined by `&&`; "true" for none.
std::string all_of(const std::vector<std::string>& conditions);

}  // namespace plait::cuda
