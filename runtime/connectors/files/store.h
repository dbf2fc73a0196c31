#pragma once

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
  virtual Result<std::unique_ptr<FileSink>> Create(const std::string& path) = 0;
  virtual Status CheckWritable(const std::string& path) = 0;
  virtual Status Rename(const std::string& from, const std::string& to) = 0;
  virtual Status Remove(const std::string& path) = 0;
  virtual Result<std::string> Resolve(const std::string& path) = 0;
};

Store& LocalStore();

/// Starts the S3 client when it is first used, and stops it when the process exits.
Store& S3Store();

/// Fails with Invalid if S3's endpoint is not an allowed host.
Status CheckS3Endpoint(const Access& access);

}  // namespace tenon
