#pragma once

#include <cerrno>

#include "runtime/connectors/files/filesystem.h"

namespace tenon {

/// One kind of storage behind FileSystem, whose comments apply. Paths are absolute, or URLs.
class Store {
 public:
  virtual ~Store() = default;

  virtual Result<FileInfo> Stat(const std::string& path) = 0;

  /// In any order.
  virtual Result<std::vector<FileInfo>> List(const std::string& folder) = 0;
  virtual Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) = 0;
  virtual Result<std::unique_ptr<FileSink>> Create(const std::string& path,
                                                   const std::string& like) = 0;
  virtual Status CheckWritable(const std::string& path) = 0;
  virtual Status Rename(const std::string& from, const std::string& to,
                        const std::optional<std::string>& version) = 0;
  virtual Result<bool> CameFrom(const std::string& path, const FileInfo& origin) = 0;
  virtual Status Remove(const std::string& path) = 0;
  virtual Result<std::string> Resolve(const std::string& path) = 0;

  /// Names whoever holds the claim that is kept at `mark`; empty for nobody.
  virtual Result<std::string> Holder(const std::string& mark) = 0;
  /// It is a Conflict if `holder` is no longer that.
  virtual Result<std::unique_ptr<FolderClaim>> Claim(const std::string& mark,
                                                     const std::string& holder) = 0;
};

Store& LocalStore();
Result<std::unique_ptr<FolderClaim>> ClaimLocalFolder(const std::string& mark,
                                                      const std::string& holder);

/// Says what failed on a disk, and what to do.
Status LocalFailure(const char* action, const std::string& path, int error = errno);

Store& S3Store();

/// Fails with Invalid if S3's endpoint is not an allowed host.
Status CheckS3Endpoint(const Access& access);

}  // namespace tenon
