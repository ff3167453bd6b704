// Runs Graphviz's `dot` with no shell. Its three streams are unnamed temporary files, so neither
// side can block on the other, or be sent SIGPIPE.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/draw/picture.h"

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

namespace fxir::internal {
namespace {

[[noreturn]] void Fail(std::string_view doing, int code) {
  throw Error(ErrorCode::kIo, Cat("cannot ", doing, ": ", std::generic_category().message(code)));
}

class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view contents = "") : file_(std::tmpfile()) {
    if (file_ == nullptr ||
        std::fwrite(contents.data(), 1, contents.size(), file_.get()) != contents.size() ||
        std::fseek(file_.get(), 0, SEEK_SET) != 0) {
      Fail("write a temporary file for Graphviz", errno);
    }
  }

  int descriptor() const { return fileno(file_.get()); }

  std::string Read() const {
    std::string contents;
    std::array<char, 1 << 14> buffer;
    while (const ssize_t count = pread(descriptor(), buffer.data(), buffer.size(),
                                       static_cast<off_t>(contents.size()))) {
      if (count < 0 && errno != EINTR) Fail("read what Graphviz wrote", errno);
      if (count > 0) contents.append(buffer.data(), count);
    }
    return contents;
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::unique_ptr<std::FILE, Close> file_;
};

// Returns whether `dot` succeeded.
bool RunDot(std::string flag, const std::array<TemporaryFile, 3>& streams) {
  posix_spawn_file_actions_t actions;
  if (const int code = posix_spawn_file_actions_init(&actions)) Fail("run Graphviz", code);
  int code = 0;
  for (int stream = 0; stream < 3 && code == 0; ++stream) {
    code = posix_spawn_file_actions_adddup2(&actions, streams[stream].descriptor(), stream);
  }
  std::string program = "dot";
  const std::array<char*, 3> arguments = {program.data(), flag.data(), nullptr};
  pid_t child = 0;
  if (code == 0) {
    code = posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  }
  posix_spawn_file_actions_destroy(&actions);
  if (code == ENOENT) {
    throw Error(ErrorCode::kIo,
                "cannot draw SVG or PNG: Graphviz's `dot` is not on PATH; install the package "
                "`graphviz` (apt, Homebrew or conda), or ask for DOT");
  }
  if (code != 0) Fail("run Graphviz's `dot`", code);

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno == ECHILD) return true;  // The host ignores SIGCHLD; the output has to tell.
    if (errno != EINTR) Fail("wait for Graphviz's `dot`", errno);
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace

std::string RunGraphviz(std::string_view source, std::string_view format) {
  const std::array<TemporaryFile, 3> streams = {TemporaryFile(source), TemporaryFile(),
                                                TemporaryFile()};
  const bool succeeded = RunDot(Cat("-T", format), streams);
  std::string image = streams[1].Read();
  if (succeeded && !image.empty()) return image;
  const std::string said = streams[2].Read().substr(0, 500);
  throw Error(ErrorCode::kIo,
              Cat("Graphviz's `dot` failed", said.empty() ? "" : ": ",
                  absl::StripAsciiWhitespace(said), "; limit the depth, or ask for DOT"));
}

}  // namespace fxir::internal
