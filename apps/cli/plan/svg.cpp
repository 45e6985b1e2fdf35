// The picture has no background, and only middle tones, so that it suits light and dark pages.

#include "apps/cli/plan/svg.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "platform/os/file.hpp"

namespace plait {
namespace {

using Arrow = PlanChart::Arrow;

constexpr std::uint32_t most_steps = 64;
constexpr const char* grey = "#777f89";
constexpr const char* reducing_colour = "#d96c0a";
constexpr const char* copying_colour = "#2f81f7";

// In pixels.
constexpr int margin = 12;
constexpr int row_height = 30;
constexpr int line_height = 18;
constexpr int letter_width = 8;
constexpr int first_column_x = 92;

/// A plugin names its own algorithms. XML has no control characters, and the name need not be
/// UTF-8.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '<' || letter == '>' || letter == '&') {
      result += fmt::format("&#{};", int{letter});
    } else {
      result += letter >= ' ' && letter <= '~' ? letter : '?';
    }
  }
  return result;
}

std::string describe_bytes(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  int unit = 0;
  for (std::uint64_t rest = bytes; rest >= 1024; rest /= 1024) ++unit;
  const double size = std::ldexp(static_cast<double>(bytes), -10 * unit);
  return fmt::format("{:g} {}", size < 100 ? std::round(size * 10) / 10 : std::round(size),
                     units.at(unit));
}

class Drawing {
 public:
  Drawing(const PlanReport& report, const PlanChart& chart) : report_(report), chart_(chart) {
    for (const int rank : chart.rows) rows_.emplace(rank, rows_.size());
    if (is_partial()) rows_.emplace(PlanChart::others, rows_.size());
    columns_.resize(std::min(chart.steps, most_steps));
    for (const Arrow& arrow : chart.arrows) {
      if (arrow.sent_in >= columns_.size()) continue;
      Column& column = columns_[arrow.sent_in];
      column.levels.insert(arrow.level);
      ++column.arrows;
      column.most_bytes = std::max(column.most_bytes, arrow.bytes);
      column.has_others |= arrow.from == PlanChart::others || arrow.to == PlanChart::others;
    }
    const int usual_width = std::clamp(720 / std::max<int>(columns_.size(), 1), 60, 160);
    for (const Column& column : columns_)
      edges_.push_back(edges_.back() + (is_dense(column) ? 200 : usual_width));
  }

  std::string svg() {
    const std::string title = fmt::format("{} of {} on {} rank{}", name_of(report_.collective),
                                          describe_bytes(report_.bytes), report_.topology.size(),
                                          report_.topology.size() == 1 ? "" : "s");
    write(margin, line_height + 2, title, R"( font-weight="bold" font-size="15")");
    write(margin, (2 * line_height) + 2,
          fmt::format("{}, predicted {:.1f} us", report_.plan.algorithm, report_.predicted_us));
    draw_servers();
    draw_grid();
    for (const Arrow& arrow : chart_.arrows) draw(arrow);
    const int height = draw_legend() + margin;
    const int width = std::max(width_, edges_.back()) + margin;
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="sans-serif" font-size="12" fill="{2}">)"
        "\n<title>{3}</title>\n<defs>{4}{5}</defs>\n{6}</svg>\n",
        width, height, grey, title, arrowhead(true), arrowhead(false), body_);
  }

 private:
  struct Column {
    std::set<int> levels;
    std::size_t arrows = 0;
    std::uint64_t most_bytes = 0;
    bool has_others = false;
  };

  [[nodiscard]] bool is_partial() const {
    return std::ssize(chart_.rows) < report_.topology.size();
  }
  [[nodiscard]] bool has_levels() const { return report_.topology.server_count() > 1; }
  [[nodiscard]] bool is_dense(const Column& column) const {
    return column.arrows > 4 * rows_.size();
  }
  [[nodiscard]] bool is_crowded(const Column& column) const {
    return is_dense(column) || column.has_others;
  }
  [[nodiscard]] int heading_y() const { return (4 * line_height) - 4; }
  [[nodiscard]] int y_of_row(std::size_t row) const {
    return heading_y() + ((has_levels() ? 3 : 2) * line_height) + 4 +
           (static_cast<int>(row) * row_height);
  }

  static const char* colour_of(bool reduces) { return reduces ? reducing_colour : copying_colour; }
  static const char* head_of(bool reduces) { return reduces ? "reduces" : "copies"; }
  static std::string arrowhead(bool reduces) {
    return fmt::format(R"(<marker id="{}" markerWidth="6" markerHeight="5" refX="5" refY="2.5" )"
                       R"(orient="auto"><path d="M0 0L6 2.5L0 5z" fill="{}"/></marker>)",
                       head_of(reduces), colour_of(reduces));
  }

  void write(int x, int y, std::string_view text, std::string_view attributes = "") {
    body_ += fmt::format("<text x=\"{}\" y=\"{}\"{}>{}</text>\n", x, y, attributes, escaped(text));
    if (x == margin) width_ = std::max(width_, x + (letter_width * static_cast<int>(text.size())));
  }

  /// A band behind the rows of each.
  void draw_servers() {
    if (!has_levels()) return;
    for (const Topology::SuperPod& pod : report_.topology.super_pods) {
      for (const Topology::Server& server : pod) {
        std::set<std::size_t> rows;
        for (const int rank : server) {
          if (rows_.contains(rank)) rows.insert(rows_.at(rank));
        }
        if (rows.empty()) continue;
        body_ += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="6" opacity="0.13"/>)"
                             "\n",
                             margin / 2, y_of_row(*rows.begin()) - (row_height / 2) + 2,
                             edges_.back() + 2, (rows.size() * row_height) - 4);
      }
    }
  }

  void draw_grid() {
    for (const auto& [rank, row] : rows_) {
      const int y = y_of_row(row);
      write(margin, y + 4,
            rank == PlanChart::others
                ? fmt::format("{} others", report_.topology.size() - chart_.rows.size())
                : fmt::format("rank {}", rank));
      // Dashes of no length are the dots between the steps.
      std::string dots;
      for (const int x : edges_) dots += fmt::format("M{} {}h0", x, y);
      body_ += fmt::format(R"(<path d="M{} {}H{}" stroke="{}" opacity="0.35"/>)"
                           R"(<path d="{}" stroke="{}" stroke-width="5" stroke-linecap="round"/>)"
                           "\n",
                           edges_.front(), y, edges_.back(), grey, dots, grey);
    }
    for (std::size_t step = 0; step < columns_.size(); ++step) {
      const Column& column = columns_[step];
      int y = heading_y();
      const auto head = [&](const std::string& text) {
        write((edges_[step] + edges_[step + 1]) / 2, y, text, R"( text-anchor="middle")");
        y += line_height;
      };
      head(fmt::format("step {}", step));
      if (column.arrows == 0) continue;
      if (has_levels()) head(fmt::format("level {}", fmt::join(column.levels, ",")));
      head(describe_bytes(column.most_bytes));
    }
  }

  void draw_line(std::array<double, 4> ends, bool reduces, std::string_view attributes,
                 std::string_view hint) {
    body_ += fmt::format(
        R"svg(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}" marker-end="url(#{})" {}>)svg"
        "<title>{}</title></path>\n",
        ends[0], ends[1], ends[2], ends[3], colour_of(reduces), head_of(reduces), attributes, hint);
  }

  void draw(const Arrow& arrow) {
    if (arrow.received_in >= columns_.size()) return;
    const double x = edges_[arrow.sent_in];
    const double y = y_of_row(rows_.at(arrow.from));
    const double across = edges_[arrow.received_in + 1] - x;
    const double down = y_of_row(rows_.at(arrow.to)) - y;
    const double gap = 5 / std::hypot(across, down);
    const bool is_faint = is_crowded(columns_[arrow.sent_in]) && arrow.from != report_.rank &&
                          arrow.to != report_.rank;
    const auto name = [](int rank) {
      return rank == PlanChart::others ? "others" : fmt::format("rank {}", rank);
    };
    draw_line(
        {x + (across * gap), y + (down * gap), x + (across * (1 - gap)), y + (down * (1 - gap))},
        arrow.reduces, is_faint ? R"(stroke-width="0.6" opacity="0.35")" : full_stroke,
        fmt::format("step {}: {} to {}, {} B", arrow.sent_in, name(arrow.from), name(arrow.to),
                    arrow.bytes));
  }

  /// Returns where it ends.
  int draw_legend() {
    int y = y_of_row(rows_.size()) + 4;
    for (int x = margin; const bool reduces : {true, false}) {
      if (std::ranges::count(chart_.arrows, reduces, &Arrow::reduces) == 0) continue;
      const char* meaning = reduces ? "the receiver reduces" : "the receiver copies";
      draw_line({x + 0.0, y - 4.0, x + 28.0, y - 4.0}, reduces, full_stroke, meaning);
      write(x + 36, y, meaning);
      x += 190;
      width_ = std::max(width_, x);
    }
    const auto note = [&](const std::string& text) { write(margin, y += line_height, text); };
    note(chart_.arrows.empty() ? "Nothing is sent."
                               : "A step's size is that of its largest arrow.");
    if (has_levels()) note("Each band is a server.");
    if (std::ranges::any_of(columns_, [this](const Column& one) { return is_crowded(one); }))
      note(fmt::format("In a crowded step, the arrows of rank {} stand out.", report_.rank));
    if (is_partial())
      note(fmt::format("{} ranks have a row; --rank picks others.", rows_.size() - 1));
    if (chart_.steps > columns_.size())
      note(fmt::format("These are the first {} of {} steps.", columns_.size(), chart_.steps));
    return y;
  }

  static constexpr std::string_view full_stroke = R"(stroke-width="1.4")";

  const PlanReport& report_;
  const PlanChart& chart_;
  /// By rank.
  std::map<int, std::size_t> rows_;
  std::vector<Column> columns_;
  std::vector<int> edges_{first_column_x};
  int width_ = 0;
  std::string body_;
};

}  // namespace

void export_svg(const PlanReport& report, const PlanChart& chart, const std::string& path) {
  write_text_file(path, Drawing(report, chart).svg());
}

}  // namespace plait
