#include "runtime/connectors/files/s3/client.h"

#include <arrow/util/uri.h>
#include <aws/core/Aws.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/s3/model/HeadBucketRequest.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/connectors/files/store.h"

namespace tenon {
namespace s3 {
namespace {

using Aws::Http::HttpResponseCode;
using ClientPtr = std::shared_ptr<Aws::S3::S3Client>;

constexpr std::string_view kScheme = "s3://";

std::string Setting(const char* name, const char* fallback) {
  for (const char* variable : {name, fallback}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

std::string Endpoint() { return Setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"); }

ClientPtr MakeClient(const std::string& region, bool patient) {
  Aws::S3::S3ClientConfiguration settings(
      Aws::Client::ClientConfigurationInitValues{.shouldDisableIMDS = true});
  if (!region.empty()) settings.region = region;
  settings.endpointOverride = Endpoint();
  if (settings.endpointOverride.starts_with("http://")) settings.scheme = Aws::Http::Scheme::HTTP;
  settings.useVirtualAddressing = settings.endpointOverride.empty();
  settings.caFile = Setting("AWS_CA_BUNDLE", "SSL_CERT_FILE");
  settings.connectTimeoutMs = 5'000;
  settings.requestTimeoutMs = patient ? 900'000 : 60'000;
  settings.maxConnections = 256;
  settings.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(6);
  settings.payloadSigningPolicy = Aws::Client::AWSAuthV4Signer::PayloadSigningPolicy::Never;
  // Many other services know none of the newer checksums.
  settings.checksumConfig = {Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED,
                             Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED};
  return std::make_shared<Aws::S3::S3Client>(settings);
}

/// AWS names a bucket's region even in a refusal.
std::string RegionOf(const std::string& bucket) {
  std::string region = Setting("AWS_REGION", "AWS_DEFAULT_REGION");
  if (!region.empty() || !Endpoint().empty()) return region;
  const auto outcome = MakeClient("us-east-1", false)
                           ->HeadBucket(Aws::S3::Model::HeadBucketRequest().WithBucket(bucket));
  if (outcome.IsSuccess()) return outcome.GetResult().GetBucketRegion();
  const auto& headers = outcome.GetError().GetResponseHeaders();
  const auto named = headers.find("x-amz-bucket-region");
  return named != headers.end() ? named->second : "";
}

class Clients {
 public:
  static ClientPtr Get(const std::string& bucket, bool patient) {
    static Clients clients;
    const std::scoped_lock lock(clients.mutex_);
    ClientPtr& client = clients.by_bucket_[{bucket, patient}];
    if (!client) client = MakeClient(RegionOf(bucket), patient);
    // Only now, so that it runs before the statics that came with the first client are destroyed.
    [[maybe_unused]] static const int stops = std::atexit([] {
      clients.by_bucket_.clear();
      Aws::ShutdownAPI(clients.options_);
    });
    return client;
  }

 private:
  Clients() { Aws::InitAPI(options_); }

  Aws::SDKOptions options_;
  std::mutex mutex_;
  std::map<std::pair<std::string, bool>, ClientPtr> by_bucket_;
};

}  // namespace

Result<Object> Object::At(const std::string& url, bool patient) {
  const size_t slash = std::min(url.find('/', kScheme.size()), url.size());
  Object object{url, url.substr(kScheme.size(), slash - kScheme.size()),
                url.substr(std::min(slash + 1, url.size()))};
  // A secret key may hold slashes, so look for the colon before it. The URL is not shown.
  if (object.bucket.find_first_of(":@") != std::string::npos) {
    return Status::Invalid(
        "an s3:// path cannot hold a key or a host; write s3://BUCKET/KEY, and set "
        "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL");
  }
  if (object.bucket.empty())
    return Status::Invalid("an s3:// path needs a bucket: s3://BUCKET/KEY");
  if (url.find("//", slash) != std::string::npos) {
    return Status::Invalid(QuotePath(url), " has // in its key; copy it to a key without that");
  }
  object.client = Clients::Get(object.bucket, patient);
  return object;
}

Status Object::Explain(const char* action, const Aws::S3::S3Error& error) const {
  const HttpResponseCode code = error.GetResponseCode();
  if (code == HttpResponseCode::PRECONDITION_FAILED ||
      error.GetExceptionName() == "ConditionalRequestConflict") {
    return Conflict(url);
  }
  const char* remedy = "check the bucket's name and the AWS_* variables";
  if (error.GetErrorType() == Aws::S3::S3Errors::NETWORK_CONNECTION) {
    remedy = "check AWS_ENDPOINT_URL and the network";
  } else if (code == HttpResponseCode::FORBIDDEN) {
    remedy = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy";
  }
  const std::string status = code == HttpResponseCode::REQUEST_NOT_MADE
                                 ? ""
                                 : "HTTP " + std::to_string(static_cast<int>(code)) + ": ";
  return Status::IOError("cannot ", action, " ", QuotePath(url), ": ", status, error.GetMessage(),
                         "; ", remedy);
}

}  // namespace s3

Status CheckS3Endpoint(const Access& access) {
  std::string url = s3::Endpoint().empty() ? "s3.amazonaws.com" : s3::Endpoint();
  if (url.find("://") == std::string::npos) url = "https://" + url;
  arrow::util::Uri uri;
  if (!uri.Parse(url).ok()) return Status::Invalid("AWS_ENDPOINT_URL is not a URL; correct it");
  const int usual_port = uri.scheme() == "http" ? 80 : 443;
  return access.Host(uri.host(), uri.port() > 0 ? uri.port() : usual_port);
}

}  // namespace tenon
