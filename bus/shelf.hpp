#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plait {

/// A part's name, and how it came to be in the registry.
struct Label {
  std::string name;
  /// A plugin's path, or `host`. Empty for Plait's own.
  std::string origin;
  /// False if Plait has a part of this name, even if that has been replaced.
  bool is_added = false;
};

/// What all shelves share. Names are compared in any letter case.
class Labels {
 public:
  /// `kind` is what errors call a part.
  explicit Labels(std::string_view kind) : kind_(kind) {}

  [[nodiscard]] std::string_view kind() const { return kind_; }
  /// In the order in which the parts were added.
  [[nodiscard]] const std::vector<Label>& labels() const { return labels_; }
  /// Throws an error that lists the names, if there is no such part.
  [[nodiscard]] const Label& label(std::string_view name) const { return labels_[index_of(name)]; }
  [[nodiscard]] bool has(std::string_view name) const { return find(name) < labels_.size(); }

 protected:
  /// Throws if the name is taken, or is not letters, digits, `_` and `-`.
  void add(std::string_view name, const std::string& origin);
  /// Throws if there is none, so that a misspelt name does not go unnoticed.
  [[nodiscard]] std::size_t index_of(std::string_view name) const;
  void set_origin(std::size_t index, const std::string& origin) { labels_[index].origin = origin; }

 private:
  [[nodiscard]] std::size_t find(std::string_view name) const;

  std::string_view kind_;
  std::vector<Label> labels_;
};

/// The registry's parts of one kind.
template <class Part>
class Shelf : public Labels {
 public:
  using Labels::Labels;

  /// Throws as `label` does.
  [[nodiscard]] const Part& operator[](std::string_view name) const {
    return parts_[index_of(name)];
  }

 private:
  friend class Registry;

  void add(std::string_view name, Part part, const std::string& origin) {
    Labels::add(name, origin);
    parts_.push_back(std::move(part));
  }

  Part replace(std::string_view name, Part part, const std::string& origin) {
    const std::size_t index = index_of(name);
    set_origin(index, origin);
    return std::exchange(parts_[index], std::move(part));
  }

  std::vector<Part> parts_;
};

}  // namespace plait
