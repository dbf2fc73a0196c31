#include "cli/process/console.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "runtime/base/access.h"

namespace tenon {
namespace {

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

int WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd room{descriptor, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

Exit Print(std::string_view text) {
  const int error = WriteAll(STDOUT_FILENO, text);
  if (error == 0 || error == EPIPE) return Exit::kDone;
  return Fail(Status::IOError("cannot write to standard output: ", std::strerror(error)));
}

void Say(std::string line) {
  WriteAll(STDERR_FILENO, Printable(Access::Redact(std::move(line))) + "\n");
}

Exit Fail(const Status& error) {
  Say("error: " + error.message());
  return error.IsInvalid() ? Exit::kInvalid : Exit::kFailed;
}

std::string Printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string printable;
  for (const unsigned char c : text) {
    if ((c < ' ' && c != '\n' && c != '\t') || c == 0x7F) {
      printable += {'\\', 'x', kHex[c >> 4], kHex[c & 15]};
    } else {
      printable += static_cast<char>(c);
    }
  }
  return printable;
}

std::string Count(uint64_t count, std::string_view noun) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  if (!noun.empty()) text.append(" ").append(noun).append(count == 1 ? "" : "s");
  return text;
}

std::string FormatSeconds(double seconds) {
  std::array<char, 48> text{};
  const auto whole = static_cast<int>(seconds);
  if (whole < 60) {
    std::snprintf(text.data(), text.size(), "%.2f s", seconds);
  } else if (whole < 3600) {
    std::snprintf(text.data(), text.size(), "%d min %02d s", whole / 60, whole % 60);
  } else {
    std::snprintf(text.data(), text.size(), "%d h %02d min", whole / 3600, whole / 60 % 60);
  }
  return text.data();
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string table;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      table.append(row[i]).append(widths[i] - Width(row[i]) + 2, ' ');
    }
    table.erase(table.find_last_not_of(' ') + 1);
    table += '\n';
  }
  return Printable(table);
}

}  // namespace tenon
