#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/HeadBucketRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/base/random.h"
#include "runtime/connectors/files/s3/transfer.h"
#include "runtime/connectors/files/store.h"

namespace tenon {
namespace {

namespace model = Aws::S3::Model;
using enum FileInfo::Kind;
using s3::Object;

model::ListObjectsV2Request ListingOf(const Object& folder) {
  model::ListObjectsV2Request request;
  request.SetBucket(folder.bucket);
  request.SetPrefix(folder.key.empty() ? "" : folder.key + "/");
  return request;
}

Status Delete(const Object& object, const s3::Expected& expected) {
  auto request = object.Make<model::DeleteObjectRequest>();
  if (expected) request.SetIfMatch(*expected);
  const auto outcome = object.client->DeleteObject(request);
  if (expected && !outcome.IsSuccess() &&
      outcome.GetError().GetResponseCode() == Aws::Http::HttpResponseCode::NOT_IMPLEMENTED) {
    return Delete(object, std::nullopt);
  }
  return s3::IsAbsent(outcome) ? Status::OK() : object.Check("remove", outcome);
}

/// The mark is an object that has a token and then the journal, and is written only on condition
/// that it is as its holder last saw it. An empty one is no claim.
class S3Claim final : public FolderClaim {
 public:
  S3Claim(Object mark, std::string version)
      : mark_(std::move(mark)), version_(std::move(version)) {}

  Status Write(const std::string& journal) override {
    ARROW_ASSIGN_OR_RAISE(version_, s3::Put(mark_, RandomHex(32) + "\n" + journal, version_));
    journal_ = journal;
    return Status::OK();
  }

  bool Lost() override {
    const Result<FileInfo> mark = s3::Head(mark_);
    return mark.ok() && mark->version != version_;
  }

  // Whoever takes the claim removes `from`, so a late copy has nothing to copy.
  Status Move(const std::string& from, const std::string& to) override {
    ARROW_RETURN_NOT_OK(CheckHeld());
    return S3Store().Rename(from, to, std::nullopt);
  }

  Status Remove(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(const Object object, Object::At(path));
    // A late removal then finds another version.
    ARROW_ASSIGN_OR_RAISE(const FileInfo old, s3::Head(object));
    ARROW_RETURN_NOT_OK(CheckHeld());
    return old.kind == kMissing ? Status::OK() : Delete(object, old.version);
  }

  Status Touch(const std::string& path) override {
    ARROW_RETURN_NOT_OK(CheckHeld());
    ARROW_ASSIGN_OR_RAISE(const Object object, Object::At(path));
    return s3::Put(object, "", std::nullopt).status();
  }

  Status Release() override {
    if (Lost() || Delete(mark_, version_).ok()) return Status::OK();
    return s3::Put(mark_, "", version_).status();
  }

 private:
  Status CheckHeld() const {
    ARROW_ASSIGN_OR_RAISE(const FileInfo mark, s3::Head(mark_));
    return mark.version == version_ ? Status::OK() : Conflict(mark_.url);
  }

  const Object mark_;
  std::string version_;
};

class S3 final : public Store {
 public:
  Result<FileInfo> Stat(const std::string& url) override {
    ARROW_ASSIGN_OR_RAISE(const Object object, Object::At(url));
    if (object.key.empty()) {
      const auto bucket =
          object.client->HeadBucket(model::HeadBucketRequest().WithBucket(object.bucket));
      if (s3::IsAbsent(bucket)) return FileInfo{url};
      ARROW_RETURN_NOT_OK(object.Check("look at", bucket));
      return FileInfo{url, kFolder};
    }
    ARROW_ASSIGN_OR_RAISE(FileInfo info, s3::Head(object));
    if (info.size > 0) return info;
    // Some writers stand an empty object in for a folder.
    const auto below = object.client->ListObjectsV2(ListingOf(object).WithMaxKeys(1));
    if (s3::IsAbsent(below) || (!below.IsSuccess() && info.kind == kFile)) return info;
    ARROW_RETURN_NOT_OK(object.Check("look at", below));
    return below.GetResult().GetContents().empty() ? info : FileInfo{url, kFolder};
  }

  Result<std::vector<FileInfo>> List(const std::string& url) override {
    ARROW_ASSIGN_OR_RAISE(const Object folder, Object::At(url));
    const std::string root = "s3://" + folder.bucket + "/";
    std::vector<FileInfo> entries;
    std::set<std::string> folders;
    for (auto request = ListingOf(folder).WithDelimiter("/");;) {
      const auto outcome = folder.client->ListObjectsV2(request);
      if (s3::IsAbsent(outcome)) break;
      ARROW_RETURN_NOT_OK(folder.Check("list", outcome));
      const model::ListObjectsV2Result& page = outcome.GetResult();
      for (const model::CommonPrefix& below : page.GetCommonPrefixes()) {
        folders.insert(root + below.GetPrefix().substr(0, below.GetPrefix().size() - 1));
      }
      for (const model::Object& file : page.GetContents()) {
        if (file.GetKey().ends_with('/') || file.GetKey().ends_with("_$folder$")) continue;
        // A listing gives milliseconds and a single look gives seconds; they must agree.
        entries.push_back({root + file.GetKey(), kFile, file.GetSize(),
                           file.GetLastModified().Seconds() * 1'000'000'000, file.GetETag()});
      }
      if (!page.GetIsTruncated()) break;
      request.SetContinuationToken(page.GetNextContinuationToken());
    }
    std::erase_if(entries,
                  [&](const FileInfo& e) { return e.size == 0 && folders.contains(e.path); });
    for (const std::string& path : folders) entries.push_back({path, kFolder});
    return entries;
  }

  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& url) override {
    ARROW_ASSIGN_OR_RAISE(Object object, Object::At(url));
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, s3::Head(object));
    if (info.kind == kFile) return s3::OpenObject(std::move(object), info);
    return Status::IOError("cannot read ", QuotePath(url), ": it does not exist; check the path");
  }

  Result<std::unique_ptr<FileSink>> Create(const std::string& url,
                                           const std::string& /*like*/) override {
    return Object::At(url).Map(s3::Upload);
  }

  /// Only an upload would show a missing right, and a policy may forbid looking at the bucket.
  Status CheckWritable(const std::string& url) override {
    ARROW_ASSIGN_OR_RAISE(const Object object, Object::At(url));
    const Result<FileInfo> bucket = Stat("s3://" + object.bucket);
    if (!bucket.ok() || bucket->kind != kMissing) return Status::OK();
    return Status::IOError("the bucket ", QuotePath(object.bucket), " does not exist; create it");
  }

  Status Rename(const std::string& from, const std::string& to,
                const std::optional<std::string>& version) override {
    ARROW_ASSIGN_OR_RAISE(const Object source, Object::At(from));
    ARROW_ASSIGN_OR_RAISE(const Object target, Object::At(to));
    ARROW_ASSIGN_OR_RAISE(const FileInfo staged, s3::Head(source));
    if (staged.kind == kMissing) {
      return Status::IOError("cannot replace ", QuotePath(to), ": ", QuotePath(from), " is gone");
    }
    std::string origin;
    ARROW_ASSIGN_OR_RAISE(const FileInfo old, s3::Head(target, &origin));
    if (origin != BaseName(from)) {
      if (version.value_or(old.version) != old.version) return Conflict(to);
      const Status copied = s3::Copy(staged, to, version);
      // The copy may have been made, and only its answer lost.
      if (!copied.ok() && !(s3::Head(target, &origin).ok() && origin == BaseName(from)))
        return copied;
    }
    ARROW_UNUSED(Delete(source, std::nullopt));
    return Status::OK();
  }

  Result<bool> CameFrom(const std::string& url, const FileInfo& origin) override {
    ARROW_ASSIGN_OR_RAISE(const Object object, Object::At(url));
    std::string name;
    ARROW_RETURN_NOT_OK(s3::Head(object, &name));
    return name == BaseName(origin.path);
  }

  Status Remove(const std::string& url) override {
    ARROW_ASSIGN_OR_RAISE(const Object object, Object::At(url));
    if (object.key.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, s3::Head(object));
    return info.kind == kFile ? Delete(object, std::nullopt) : Status::OK();
  }

  Result<std::string> Resolve(const std::string& url) override { return url; }

  Result<std::string> Holder(const std::string& mark) override {
    ARROW_ASSIGN_OR_RAISE(const Object object, Object::At(mark));
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, s3::Head(object));
    return info.size > 0 ? info.version : "";
  }

  Result<std::unique_ptr<FolderClaim>> Claim(const std::string& mark,
                                             const std::string& holder) override {
    ARROW_ASSIGN_OR_RAISE(const Object object, Object::At(mark));
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, s3::Head(object));
    if (holder != (info.size > 0 ? info.version : "")) return Conflict(mark);
    const auto bytes = s3::OpenObject(object, info)->ReadAt(0, info.size);
    if (!bytes.ok())
      return Holder(mark).ValueOr(holder) != holder ? Conflict(mark) : bytes.status();
    const std::string text = (*bytes)->ToString();
    auto claim = std::make_unique<S3Claim>(object, info.version);
    ARROW_RETURN_NOT_OK(claim->Write(text.substr(text.find('\n') + 1)));
    return claim;
  }
};

}  // namespace

Store& S3Store() {
  static S3 store;
  return store;
}

}  // namespace tenon
