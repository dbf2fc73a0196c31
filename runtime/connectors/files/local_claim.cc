#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <utility>

#include "runtime/base/random.h"
#include "runtime/connectors/files/durable.h"
#include "runtime/connectors/files/store.h"

// The mark is a folder that holds one folder, named by its holder's token. Taking the claim renames
// that. Each change is a rename into it or out of it, so it fails once the claim is lost.

namespace tenon {
namespace {

namespace fs = std::filesystem;

class LocalClaim final : public FolderClaim {
 public:
  explicit LocalClaim(fs::path own) : own_(std::move(own)) {}

  Status ReadJournal() {
    std::ifstream file(own_ / "journal");
    if (!file && errno != ENOENT) return LocalFailure("read", own_ / "journal");
    std::getline(file, journal_, '\0');
    return Lost() ? Conflict(own_) : Status::OK();
  }

  Status Write(const std::string& journal) override {
    ARROW_RETURN_NOT_OK(Place(journal, own_ / "journal"));
    journal_ = journal;
    fs::path folder = own_;
    for (int up = 0; up < 3; ++up, folder = folder.parent_path()) {
      ARROW_RETURN_NOT_OK(MakeDurable(folder));
    }
    return Status::OK();
  }

  bool Lost() override { return access(own_.c_str(), F_OK) != 0 && errno == ENOENT; }

  // Whoever takes the claim moves or removes `from` before it changes anything else.
  Status Move(const std::string& from, const std::string& to) override {
    return LocalStore().Rename(from, to, std::nullopt);
  }

  Status Remove(const std::string& path) override {
    if (std::rename(path.c_str(), (own_ / "removed").c_str()) == 0) return Status::OK();
    const int error = errno;
    return error == ENOENT && !Lost() ? Status::OK() : LocalFailure("remove", path, error);
  }

  Status Touch(const std::string& path) override { return Place("", path); }

  Status Release() override {
    std::error_code error;
    fs::remove_all(own_, error);
    if (error && !Lost()) return LocalFailure("remove", own_, error.value());
    rmdir(own_.parent_path().c_str());  // Unless another holds it by now.
    return Status::OK();
  }

 private:
  Status Place(const std::string& text, const fs::path& path) const {
    const fs::path draft = own_ / "draft";
    if (!(std::ofstream(draft) << text << std::flush)) return LocalFailure("write", draft);
    if (!text.empty()) ARROW_RETURN_NOT_OK(MakeDurable(draft));
    return std::rename(draft.c_str(), path.c_str()) == 0 ? Status::OK()
                                                         : LocalFailure("write", path);
  }

  const fs::path own_;
};

}  // namespace

Result<std::unique_ptr<FolderClaim>> ClaimLocalFolder(const std::string& mark,
                                                      const std::string& holder) {
  const std::string token = RandomHex(16);
  const fs::path own = fs::path(mark) / token;
  int failure = 0;
  if (holder.empty()) {
    // A folder replaces only one that is empty.
    const fs::path draft = fs::path(mark).parent_path() / (".tenon-" + token);
    std::error_code error;
    fs::create_directories(draft / token, error);
    if (error) return LocalFailure("make the folder", draft.parent_path(), error.value());
    failure = std::rename(draft.c_str(), mark.c_str()) == 0 ? 0 : errno;
    if (failure != 0) fs::remove_all(draft, error);
  } else if (std::rename((fs::path(mark) / holder).c_str(), own.c_str()) != 0) {
    failure = errno;
  }
  if (failure == ENOENT || failure == ENOTEMPTY || failure == EEXIST) return Conflict(mark);
  if (failure != 0) return LocalFailure("write", mark, failure);
  auto claim = std::make_unique<LocalClaim>(own);
  ARROW_RETURN_NOT_OK(claim->ReadJournal());
  return claim;
}

}  // namespace tenon
