#include "platform/os/file.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <csignal>

#include "platform/os/draft.hpp"
#include "platform/os/read_file.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

/// From now on, the system call ends in `verdict` if its third argument has all the `bits`.
void intercept(std::uint32_t call, std::uint32_t verdict, std::uint32_t bits = 0) {
  std::array<sock_filter, 7> steps{
      {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
       {BPF_JMP | BPF_JEQ, 0, 4, call},
       {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, args[2])},
       {BPF_ALU | BPF_AND, 0, 0, bits},
       {BPF_JMP | BPF_JEQ, 0, 1, bits},
       {BPF_RET, 0, 0, verdict},
       {BPF_RET, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog filter{steps.size(), steps.data()};
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
    std::abort();
}

/// As on NFS.
void refuse_nameless_files() { intercept(SYS_openat, SECCOMP_RET_ERRNO | EOPNOTSUPP, O_TMPFILE); }

void die_at_rename() {
#ifdef SYS_rename
  intercept(SYS_rename, SECCOMP_RET_KILL_PROCESS);
#endif
  intercept(SYS_renameat, SECCOMP_RET_KILL_PROCESS);
}

class ReplacedFile : public ScratchFolder {
 protected:
  [[nodiscard]] fs::path path() const { return folder / "out"; }
  [[nodiscard]] std::string content() const { return read_file(path(), 1 << 20); }
  [[nodiscard]] auto files() const { return std::distance(fs::directory_iterator(folder), {}); }

  /// Writes "new" in a child that has run `prepare`. Returns the signal that ends it, or else 0, or
  /// -1 for an error.
  int save_in_child(const std::function<void()>& prepare) const {
    const pid_t child = ::fork();
    if (child == 0) {
      const rlimit no_core{0, 0};
      ::setrlimit(RLIMIT_CORE, &no_core);
      prepare();
      try {
        write_text_file(path(), "new");
      } catch (const Error&) {
        ::_exit(1);
      }
      ::_exit(0);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
  }
};

TEST_F(ReplacedFile, IsAsItWasAndHasNoDraftAfterAKill) {
  const auto die_at_fsync = [] { intercept(SYS_fsync, SECCOMP_RET_KILL_PROCESS); };
  EXPECT_EQ(save_in_child(die_at_fsync), SIGSYS);
  EXPECT_EQ(files(), 0);
  file_with("out", "old");
  EXPECT_EQ(save_in_child(die_at_fsync), SIGSYS);
  EXPECT_EQ(content(), "old");
  EXPECT_EQ(files(), 1);
}

TEST_F(ReplacedFile, NeedsNoDraftWithANameIfItIsNew) {
  EXPECT_EQ(save_in_child(die_at_rename), 0);
  EXPECT_EQ(content(), "new");
}

TEST_F(ReplacedFile, RemovesTheNamedDraftOfAKilledSave) {
  for (const bool is_nfs : {false, true}) {
    const auto mount = [&] { is_nfs ? refuse_nameless_files() : void(); };
    file_with("out", "old");
    EXPECT_EQ(save_in_child([&] {
                mount();
                die_at_rename();
              }),
              SIGSYS);
    EXPECT_EQ(content(), "old");
    EXPECT_EQ(save_in_child(mount), 0);
    EXPECT_EQ(content(), "new");
    EXPECT_EQ(files(), 1);
  }
}

TEST_F(ReplacedFile, LeavesTheDraftOfALiveSaveAlone) {
  EXPECT_EQ(save_in_child([&] {
              refuse_nameless_files();
              Draft slow(folder / "slow");
              write_text_file(path(), "quick");
              slow.commit();
            }),
            0);
  EXPECT_TRUE(exists(folder / "slow"));
}

TEST_F(ReplacedFile, RemovesANamedDraftBeforeASignalEndsTheProcess) {
  file_with("out", "old");
  EXPECT_EQ(save_in_child([] {
              refuse_nameless_files();
              const rlimit one_byte{1, 1};
              ::setrlimit(RLIMIT_FSIZE, &one_byte);
              std::signal(SIGXFSZ, SIG_DFL);
            }),
            SIGXFSZ);
  EXPECT_EQ(content(), "old");
  EXPECT_EQ(files(), 1);
}

TEST_F(ReplacedFile, IsAsItWasIfTheDiskIsFull) {
  file_with("out", "old");
  for (const std::uint32_t call : {SYS_write, SYS_fsync, SYS_linkat}) {
    EXPECT_EQ(save_in_child([&] { intercept(call, SECCOMP_RET_ERRNO | ENOSPC); }), -1);
    EXPECT_EQ(content(), "old");
    EXPECT_EQ(files(), 1);
  }
}

TEST_F(ReplacedFile, IsMadeWhereADanglingLinkPoints) {
  fs::create_symlink("out", folder / "link");
  write_text_file(folder / "link", "new");
  EXPECT_TRUE(is_symlink(folder / "link"));
  EXPECT_EQ(content(), "new");
}

TEST_F(ReplacedFile, IsAddedToThroughADescriptor) {
  const Descriptor log(::open(file_with("out", "old ").c_str(), O_WRONLY | O_APPEND));
  write_text_file(fmt::format("/dev/fd/{}", log.get()), "new");
  EXPECT_EQ(content(), "old new");
}

TEST_F(ReplacedFile, KeepsItsOwnerAndAccessList) {
  // Version 2; then the owner and user 7 may read and write, and the group and others nothing.
  const std::array<std::uint32_t, 11> list{2,   0x60001, ~0U, 0x60002, 7,  0x00004,
                                           ~0U, 0x60010, ~0U, 0x00020, ~0U};
  constexpr const char* name = "system.posix_acl_access";
  file_with("out", "old");
  if (::setxattr(path().c_str(), name, list.data(), sizeof list, 0) != 0 ||
      ::chown(path().c_str(), 5, 6) != 0)
    GTEST_SKIP() << "this needs root, and a file system with access lists";
  write_text_file(path(), "new");
  std::array<std::uint32_t, 11> kept{};
  ::getxattr(path().c_str(), name, kept.data(), sizeof kept);
  EXPECT_EQ(kept, list);
  struct stat status {};
  ASSERT_EQ(::stat(path().c_str(), &status), 0);
  EXPECT_EQ(std::pair(status.st_uid, status.st_gid), std::pair(5U, 6U));
}

}  // namespace
}  // namespace plait
