#include "platform/formats/gradient_summary.hpp"

#include "interfaces/collective/vocabulary.hpp"
#include "platform/os/file.hpp"

namespace plait {
namespace {

/// As in RFC 4180. Quotes do not stop a spreadsheet from running a formula, but an apostrophe does.
std::string cell_of(const std::string& name) {
  const std::size_t start = name.find_first_not_of(" \t\r\n");
  const bool is_formula = start != std::string::npos && name.find_first_of("=+-@") == start;
  std::string text = is_formula ? '\'' + name : name;
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace

void write_summary(const std::filesystem::path& folder, std::span<const SummaryRow> rows) {
  std::string text =
      "No,gradient_size(byte),data_type,graph_id,group_name,gradient_node_name,trace_node_name,"
      "allreduce_node_name\n";
  for (std::size_t number = 0; const SummaryRow& row : rows) {
    text += fmt::format("{},{},{},{},{},{},{},{}\n", ++number, row.bytes,
                        traits_of(row.type).python_name, cell_of(row.graph_id), cell_of(row.group),
                        cell_of(row.gradient_node), cell_of(row.trace_node),
                        cell_of(row.all_reduce_node));
  }
  const std::filesystem::path file = folder / summary_name;
  naming_file("write", file, [&] {
    std::filesystem::create_directories(folder);
    replace_file(file, {std::as_bytes(std::span(text))});
  });
}

}  // namespace plait
