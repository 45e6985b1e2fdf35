// cuBLASLt's calls, as plain loops. All matrices have whole columns.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "tests/cuda/stand_in/kernels/host_calls.hpp"
#include "tests/cuda/stand_in/regions.hpp"
#include "tests/cuda/stand_in/streams.hpp"

namespace plait::stand_in {
namespace {

enum BlasStatus : int { bad_value = 7, unsupported = 15 };
enum ElementType : int { fp32 = 0, fp16 = 2, bf16 = 14 };
enum ComputeType : int { in_fp32 = 68, in_tf32 = 77 };

/// Each algorithm asks for so much, and spoils it.
constexpr std::size_t scratch_bytes = 1024;

struct Blas {
  int card;
};

struct Multiplication {
  int compute_type;
  std::array<std::int32_t, 2> is_transposed = {};
};

struct Layout {
  int type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int32_t batch = 1;
  std::int64_t batch_stride = 0;
};

/// An algorithm is the preference that it was chosen for.
struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reductions = 7;
  std::array<std::uint32_t, 4> alignments = {256, 256, 256, 256};
};

struct Choice {
  Preference algorithm;
  std::array<std::byte, 64 - sizeof(Preference)> rest_of_algorithm;
  std::size_t workspace_bytes;
  std::array<int, 6> state_and_more;
};

struct Operand {
  Layout layout;
  bool is_transposed;
  Address start = 0;

  [[nodiscard]] std::int64_t rows() const { return is_transposed ? layout.columns : layout.rows; }
  [[nodiscard]] std::int64_t columns() const {
    return is_transposed ? layout.rows : layout.columns;
  }
  [[nodiscard]] std::int64_t width() const { return layout.type == fp32 ? 4 : 2; }

  std::byte* reach(Access& access, std::int64_t matrix) const {
    return access.reach(start + (matrix * layout.batch_stride * width()),
                        (((layout.columns - 1) * layout.leading) + layout.rows) * width());
  }

  std::vector<float> load(Access& access, std::int64_t matrix, bool rounds) const {
    const std::byte* from = reach(access, matrix);
    std::vector<float> values(rows() * columns());
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      const std::int64_t row = i % rows();
      const std::int64_t column = i / rows();
      const std::int64_t at =
          is_transposed ? (row * layout.leading) + column : (column * layout.leading) + row;
      std::uint32_t bits = 0;
      std::memcpy(&bits, from + (at * width()), width());
      if (layout.type == bf16) bits <<= 16U;
      if (rounds) bits &= ~0x1fffU;
      values[i] = layout.type == fp16 ? widen_half(bits) : std::bit_cast<float>(bits);
    }
    return values;
  }
};

using Operands = std::array<Operand, 3>;

Operands operands_of(void* blas, void* handle, const std::array<void*, 4>& layouts) {
  require(handles<Blas>()[blas]->card == current_card(), bad_value, "it is of another context");
  require(layouts[2] == layouts[3], unsupported, "the stand-in takes one layout for C and D");
  const Multiplication& multiplication = *handles<Multiplication>()[handle];
  const Operand a{*handles<Layout>()[layouts[0]], multiplication.is_transposed[0] != 0};
  const Operand b{*handles<Layout>()[layouts[1]], multiplication.is_transposed[1] != 0};
  const Operand d{*handles<Layout>()[layouts[3]], false};
  require(a.rows() == d.rows() && a.columns() == b.rows() && b.columns() == d.columns(), bad_value,
          "the shapes do not agree");
  for (const Layout& layout : {a.layout, b.layout, d.layout}) {
    require(layout.rows > 0 && layout.columns > 0, bad_value, "a matrix is empty");
    require(layout.leading >= layout.rows, bad_value, "a leading dimension is too small");
    require(layout.batch == d.layout.batch && layout.batch > 0, bad_value, "the batches differ");
  }
  require(a.layout.type == b.layout.type &&
              (d.layout.type == a.layout.type || d.layout.type == fp32) &&
              (multiplication.compute_type == in_fp32 || a.layout.type == fp32),
          unsupported);
  return {a, b, d};
}

void multiply(const Operands& operands, bool rounds) {
  const auto& [a, b, d] = operands;
  const std::int64_t height = d.rows();
  const std::int64_t inner = b.rows();
  Access access;
  for (std::int64_t matrix = 0; matrix < d.layout.batch; ++matrix) {
    const std::vector<float> left = a.load(access, matrix, rounds);
    const std::vector<float> right = b.load(access, matrix, rounds);
    std::byte* to = d.reach(access, matrix);
    for (std::int64_t column = 0; column < d.columns(); ++column) {
      std::vector<float> sums(height);
      for (std::int64_t k = 0; k < inner; ++k) {
        const float factor = right[(column * inner) + k];
        for (std::int64_t row = 0; row < height; ++row)
          sums[row] += left[(k * height) + row] * factor;
      }
      for (std::int64_t row = 0; row < height; ++row) {
        const std::uint32_t bits = d.layout.type == fp32 ? std::bit_cast<std::uint32_t>(sums[row])
                                                         : narrow(sums[row], d.layout.type == bf16);
        std::memcpy(to + (((column * d.layout.leading) + row) * d.width()), &bits, d.width());
      }
    }
  }
}

template <class T>
void assign(T& field, const void* value, std::size_t bytes) {
  require(bytes == sizeof field, bad_value, "the attribute has another size");
  std::memcpy(&field, value, bytes);
}

template <class T>
int create(const char* symbol, void** handle, T object) {
  return serve(symbol, Needs::nothing,
               [&] { *handle = handles<T>().add(std::make_shared<T>(object)); });
}

template <class T>
int destroy(const char* symbol, void* handle) {
  return serve(symbol, Needs::nothing, [&] { handles<T>().remove(handle); });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

PLAIT_ENTRY int cublasLtCreate(void** handle) {
  return serve(__func__, Needs::context, [&] {
    require_no_strict_capture();
    *handle = handles<Blas>().add(std::make_shared<Blas>(Blas{current_card()}));
  });
}

PLAIT_ENTRY int cublasLtDestroy(void* handle) { return destroy<Blas>(__func__, handle); }

PLAIT_ENTRY int cublasLtMatmulDescCreate(void** handle, int compute_type, int scale_type) {
  if ((compute_type != in_fp32 && compute_type != in_tf32) || scale_type != fp32)
    return unsupported;
  return create(__func__, handle, Multiplication{compute_type});
}

PLAIT_ENTRY int cublasLtMatmulDescDestroy(void* handle) {
  return destroy<Multiplication>(__func__, handle);
}

PLAIT_ENTRY int cublasLtMatmulDescSetAttribute(void* handle, int attribute, const void* value,
                                               std::size_t bytes) {
  return serve(__func__, Needs::nothing, [&] {
    require(attribute == 3 || attribute == 4, unsupported, "the stand-in lacks that attribute");
    assign(handles<Multiplication>()[handle]->is_transposed[attribute - 3], value, bytes);
  });
}

PLAIT_ENTRY int cublasLtMatrixLayoutCreate(void** handle, int type, std::int64_t rows,
                                           std::int64_t columns, std::int64_t leading) {
  if (type != fp32 && type != fp16 && type != bf16) return unsupported;
  return create(__func__, handle, Layout{type, rows, columns, leading});
}

PLAIT_ENTRY int cublasLtMatrixLayoutDestroy(void* handle) {
  return destroy<Layout>(__func__, handle);
}

PLAIT_ENTRY int cublasLtMatrixLayoutSetAttribute(void* handle, int attribute, const void* value,
                                                 std::size_t bytes) {
  return serve(__func__, Needs::nothing, [&] {
    Layout& layout = *handles<Layout>()[handle];
    if (attribute == 5) return assign(layout.batch, value, bytes);
    require(attribute == 6, unsupported, "the stand-in lacks that attribute");
    assign(layout.batch_stride, value, bytes);
  });
}

PLAIT_ENTRY int cublasLtMatmulPreferenceCreate(void** handle) {
  return create(__func__, handle, Preference{});
}

PLAIT_ENTRY int cublasLtMatmulPreferenceDestroy(void* handle) {
  return destroy<Preference>(__func__, handle);
}

PLAIT_ENTRY int cublasLtMatmulPreferenceSetAttribute(void* handle, int attribute, const void* value,
                                                     std::size_t bytes) {
  return serve(__func__, Needs::nothing, [&] {
    Preference& preference = *handles<Preference>()[handle];
    if (attribute == 1) return assign(preference.workspace_bytes, value, bytes);
    if (attribute == 3) return assign(preference.reductions, value, bytes);
    require(attribute >= 5 && attribute <= 8, unsupported, "the stand-in lacks that attribute");
    assign(preference.alignments[attribute - 5], value, bytes);
  });
}

PLAIT_ENTRY int cublasLtMatmulAlgoGetHeuristic(void* blas, void* multiplication, void* a, void* b,
                                               void* c, void* d, void* wishes, int most,
                                               Choice* choices, int* found) {
  return serve(__func__, Needs::context, [&] {
    *found = 0;
    operands_of(blas, multiplication, {a, b, c, d});
    const Preference& preference = *handles<Preference>()[wishes];
    require(
        most > 0 && std::ranges::all_of(preference.alignments, std::has_single_bit<std::uint32_t>),
        bad_value, "there is no room for a result, or an alignment is no power of two");
    require(knob("REFUSE_BLAS") == 0, unsupported);
    choices[(*found)++] = {preference, {}, std::min(scratch_bytes, preference.workspace_bytes), {}};
  });
}

PLAIT_ENTRY int cublasLtMatmul(void* blas, void* multiplication, const float* alpha, Address a,
                               void* layout_a, Address b, void* layout_b, const float* beta,
                               Address /*c*/, void* layout_c, Address d, void* layout_d,
                               const Preference* algorithm, Address workspace,
                               std::size_t workspace_bytes, void* stream) {
  return serve(__func__, Needs::context, [&] {
    require(*alpha == 1 && *beta == 0, unsupported, "the stand-in takes only alpha 1 and beta 0");
    Operands operands = operands_of(blas, multiplication, {layout_a, layout_b, layout_c, layout_d});
    const auto& alignments = algorithm->alignments;
    require(a % alignments[0] == 0 && b % alignments[1] == 0 && d % alignments[3] == 0, unsupported,
            "an operand is less aligned than the preference said");
    require(workspace_bytes >= std::min(scratch_bytes, algorithm->workspace_bytes) &&
                workspace % 256 == 0,
            bad_value, "the workspace is too small, or not aligned to 256 bytes");
    operands[0].start = a;
    operands[1].start = b;
    operands[2].start = d;
    enqueue(stream,
            {[=, rounds = handles<Multiplication>()[multiplication]->compute_type == in_tf32] {
              if (workspace_bytes > 0)
                std::memset(Access().reach(workspace, workspace_bytes), poison, workspace_bytes);
              multiply(operands, rounds);
            }});
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace plait::stand_in
