#include "apps/npy/npy.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <iterator>
#include <span>
#include <thread>

#include "plait/error.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait::npy {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

const std::vector<std::pair<std::string, DataType>> shared_types{
    {"i1", DataType::int8},   {"i2", DataType::int16},  {"i4", DataType::int32},
    {"i8", DataType::int64},  {"u1", DataType::uint8},  {"u2", DataType::uint16},
    {"u4", DataType::uint32}, {"u8", DataType::uint64}, {"f2", DataType::fp16},
    {"f4", DataType::fp32},   {"f8", DataType::fp64}};

std::string dictionary(const std::string& descr, const std::string& shape,
                       const std::string& fortran_order = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + fortran_order + ", 'shape': " + shape +
         ", }";
}

std::string npy_file(const std::string& header, const std::string& data = "", char version = 1) {
  std::string length{static_cast<char>(header.size() + 1),
                     static_cast<char>((header.size() + 1) >> 8)};
  length.resize(version == 1 ? 2 : 4);
  return "\x93NUMPY"s + version + '\0' + length + header + '\n' + data;
}

std::string distinct_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  for (std::size_t i = 0; i < count; ++i) bytes[i] = static_cast<char>(i % 251 + 1);
  return bytes;
}

std::string data_of(const Array& array) {
  return {reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size()};
}

Array array_of(DataType type, const Shape& shape, const std::string& data) {
  const auto bytes = std::as_bytes(std::span(data));
  return {type, shape, {bytes.begin(), bytes.end()}};
}

class Npy : public ScratchFolder {
 protected:
  void SetUp() override {
    ScratchFolder::SetUp();
    path = folder / "an array.npy";
  }

  void store(const std::string& content) const { std::ofstream(path) << content; }

  std::string stored() const {
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  Array load(const std::string& content) const {
    store(content);
    return read(path);
  }

  auto fails_with(const std::string& reason) const {
    return ThrowsMessage<Error>(AllOf(HasSubstr(path.string()), HasSubstr(reason)));
  }

  void expect_refused(const std::string& content, const std::string& reason) const {
    store(content);
    EXPECT_THAT([&] { read(path); }, fails_with(reason)) << content;
  }

  fs::path path;
};

TEST_F(Npy, ReadsEveryTypeInBothByteOrders) {
  for (const auto& [code, type] : shared_types) {
    const std::size_t width = code[1] - '0';
    const std::string little = distinct_bytes(6 * width);
    std::string big = little;
    for (std::size_t i = 0; i < big.size(); ++i) big[i] = little[i ^ (width - 1)];
    for (const auto& [order, data] : {std::pair{"<", little}, std::pair{">", big}}) {
      const Array array = load(npy_file(dictionary(order + code, "(2, 3)"), data));
      EXPECT_EQ(array.type, type) << order << code;
      EXPECT_EQ(array.shape, (Shape{2, 3}));
      EXPECT_EQ(data_of(array), little) << order << code;
    }
  }
}

TEST_F(Npy, ReadsAllThreeVersionsWithLongHeaders) {
  for (const char version : {1, 2, 3}) {
    const std::string header = dictionary("|u1", "(3,)") + std::string(300, ' ');
    EXPECT_EQ(data_of(load(npy_file(header, "abc", version))), "abc");
  }
}

TEST_F(Npy, TurnsFortranOrderIntoCOrder) {
  const std::string data = distinct_bytes(2 * 3 * 4 * 2);
  std::string expected;
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 3; ++j) {
      for (int k = 0; k < 4; ++k) expected += data.substr(2 * (i + 2 * j + 6 * k), 2);
    }
  }
  const Array array = load(npy_file(dictionary("<i2", "(2, 3, 4)", "True"), data));
  EXPECT_EQ(array.shape, (Shape{2, 3, 4}));
  EXPECT_EQ(data_of(array), expected);
}

TEST_F(Npy, ReadsScalarsAndEmptyArrays) {
  for (const char* fortran_order : {"False", "True"}) {
    const Array scalar = load(npy_file(dictionary("<f4", "()", fortran_order), "abcd"));
    EXPECT_EQ(describe(scalar), "fp32 ()");
    EXPECT_EQ(data_of(scalar), "abcd");
    const Array empty = load(npy_file(dictionary("<f8", "(3, 0, 2)", fortran_order)));
    EXPECT_EQ(describe(empty), "fp64 (3, 0, 2)");
    EXPECT_EQ(empty.count(), 0U);
  }
}

TEST_F(Npy, ReadsTheHeadersOfPython2AndOfOtherWriters) {
  for (const std::string& header :
       {dictionary("|u1", "(1L, 2L)"), R"({"shape":(1,2,),"fortran_order":False,"descr":"u1"})"s}) {
    EXPECT_EQ(describe(load(npy_file(header, "ab"))), "uint8 (1, 2)");
  }
}

TEST_F(Npy, ReadsTheFirstOfSeveralArrays) {
  const std::string header = dictionary("|u1", "(2,)");
  EXPECT_EQ(data_of(load(npy_file(header, "ab") + npy_file(header, "cd"))), "ab");
}

TEST_F(Npy, WritesToAndReadsFromAPipe) {
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const std::string data = distinct_bytes(300'000);
  const std::jthread writer([&] { write(path, array_of(DataType::uint8, {data.size()}, data)); });
  EXPECT_TRUE(data_of(read(path)) == data);
  EXPECT_TRUE(fs::is_fifo(path));
}

TEST_F(Npy, NamesTheTypesThatItRefuses) {
  expect_refused(npy_file(dictionary("|O", "(1,)")), "Python objects ('|O')");
  expect_refused(npy_file(dictionary("|b1", "(1,)")), "booleans");
  expect_refused(npy_file(dictionary("<c8", "(1,)")), "complex");
  expect_refused(npy_file(dictionary("<f16", "(1,)")), "floats of another width");
  expect_refused(npy_file(dictionary("<U3", "(1,)")), "strings");
  expect_refused(npy_file(dictionary("<M8[ns]", "(1,)")), "dates");
  expect_refused(npy_file(dictionary("<V2", "(1,)")), "bfloat16");
  expect_refused(npy_file(dictionary("<", "(1,)")), "unknown type");
  expect_refused(npy_file("{'descr': [('x', '<f4')], 'shape': (1,), }"), "structured");
}

TEST_F(Npy, RefusesOtherFiles) {
  EXPECT_THAT([&] { read(path); }, fails_with("No such file"));
  expect_refused("", "empty");
  expect_refused("PK\x03\x04 and so on", ".npz");
  expect_refused("1.0,2.0,3.0\n", "not a .npy file");
  expect_refused(npy_file(dictionary("|u1", "()"), "a", 4), "format is 4.0");
  EXPECT_THAT([&] { read(folder); }, ThrowsMessage<Error>(HasSubstr("Is a directory")));
}

TEST_F(Npy, RefusesAFileCutAtAnyByte) {
  const std::string whole = npy_file(dictionary("<f4", "(2,)"), "abcdefgh");
  for (std::size_t size = 1; size < whole.size(); ++size) {
    expect_refused(whole.substr(0, size), size < 6 ? "not a .npy file" : "truncated");
  }
}

TEST_F(Npy, RefusesDamagedHeaders) {
  const std::string whole = dictionary("<f4", "(2, 1)");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    expect_refused(npy_file(whole.substr(0, size)), "damaged");
  }
  expect_refused(npy_file(whole + "x"), "damaged");
  expect_refused(npy_file(dictionary("<f4", "(-1,)")), "expected a size");
  expect_refused(npy_file(dictionary("<f4", "(1,)", "0")), "True or False");
  expect_refused(npy_file("{'descr': '<f4', 'shape': ()}"), "lacks");
  expect_refused(npy_file("{'colour': 'red'}"), "unknown key 'colour'");
}

TEST_F(Npy, RefusesHugeClaimsWithoutAllocatingThem) {
  expect_refused(npy_file(dictionary("<f8", "(1000000000000000,)"), "abc"), "only 3 of the");
  expect_refused(npy_file(dictionary("<f8", "(4294967296, 4294967296)")), "too large");
  expect_refused(npy_file(dictionary("<f8", "(0, 4294967296, 4294967296)")), "too large");
  expect_refused(npy_file(dictionary("<f8", "(99999999999999999999999,)")), "too large");
  expect_refused("\x93NUMPY\x02\x00\xff\xff\xff\xff"s, "the limit is 1048576");
}

TEST_F(Npy, AllowsUpTo64Dimensions) {
  write(path, array_of(DataType::uint8, Shape(64, 1), "a"));
  EXPECT_EQ(read(path).shape, Shape(64, 1));
  const Array too_deep = array_of(DataType::uint8, Shape(65, 1), "a");
  EXPECT_THAT([&] { write(path, too_deep); }, fails_with("65 dimensions"));
}

TEST_F(Npy, WritesWhatNumPyWrites) {
  // numpy.save(path, numpy.array([1, -2], numpy.float32))
  const std::string data = "\x00\x00\x80\x3f\x00\x00\x00\xc0"s;
  write(path, array_of(DataType::fp32, {2}, data));
  EXPECT_EQ(stored(),
            "\x93NUMPY\x01\x00v\x00{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }"s +
                std::string(60, ' ') + '\n' + data);
}

TEST_F(Npy, ReadsBackEveryTypeAndShapeThatItWrites) {
  for (const auto& [code, type] : shared_types) {
    for (const auto& [shape, count] : {std::pair{Shape{}, 1}, {{0}, 0}, {{2, 1, 3}, 6}}) {
      const Array array = array_of(type, shape, distinct_bytes(count * size_of(type)));
      write(path, array);
      const Array copy = read(path);
      EXPECT_EQ(describe(copy), describe(array));
      EXPECT_EQ(copy.bytes, array.bytes);
    }
  }
}

TEST_F(Npy, RefusesToWriteWhatNumPyCouldNotRead) {
  EXPECT_THAT([&] { write(path, array_of(DataType::bf16, {}, "ab")); }, fails_with("no bf16"));
  EXPECT_THAT([&] { write(path, array_of(DataType::fp32, {}, "ab")); }, fails_with("4 bytes"));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Npy, KeepsTheOldFileWhenAWriteFailsHalfway) {
  store("old");
  const Array array = array_of(DataType::uint8, {100'000}, distinct_bytes(100'000));
  rlimit original{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit small{50'000, original.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  EXPECT_THAT([&] { write(path, array); }, fails_with("File too large"));
  setrlimit(RLIMIT_FSIZE, &original);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(stored(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Npy, ReplacesAFileThroughItsLinkAndKeepsItsPermissions) {
  store("old");
  const fs::perms permissions = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, permissions);
  fs::create_symlink(path.filename(), folder / "link");
  write(folder / "link", array_of(DataType::uint8, {3}, "new"));
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(data_of(read(path)), "new");
  EXPECT_EQ(fs::status(path).permissions(), permissions);
}

}  // namespace
}  // namespace plait::npy
