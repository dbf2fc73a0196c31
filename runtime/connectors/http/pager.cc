#include "runtime/connectors/http/pager.h"

#include <algorithm>
#include <utility>

#include "runtime/base/encoding.h"
#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/files/text/json_records.h"

namespace tenon {
namespace {

/// Some servers go on linking to a next page after their last record.
constexpr int kMostEmptyPages = 100;

Status CheckPointer(const char* option, const std::string& pointer) {
  if (pointer.empty() || pointer.starts_with('/')) return Status::OK();
  std::string mended = "/" + pointer;
  std::ranges::replace(mended, '.', '/');
  return Status::Invalid("'", option, "' is a JSON pointer, which starts with a slash; write ",
                         Quote(mended));
}

Result<int64_t> CountRecords(std::string_view json) {
  const auto records = ReadJsonRecords({BytesOf(json)}, JsonLayout::kFree, {});
  for (int64_t count = 0;; count += std::ssize(*records)) {
    ARROW_ASSIGN_OR_RAISE(const bool more, records->Next());
    if (!more) return count;
  }
}

}  // namespace

Status Redacted(const Status& status) {
  return status.ok() ? status : status.WithMessage(Access::Redact(status.message()));
}

Result<Pager> Pager::Make(Endpoint endpoint, const Context& context) {
  ARROW_RETURN_NOT_OK(CheckPointer("records", endpoint.records));
  ARROW_RETURN_NOT_OK(CheckPointer("next", endpoint.next));
  ARROW_ASSIGN_OR_RAISE(auto client, HttpClient::Make(endpoint.url, endpoint.headers, context));
  return Pager(std::move(endpoint), std::move(client));
}

Pager::Pager(Endpoint endpoint, std::unique_ptr<HttpClient> client)
    : endpoint_(std::move(endpoint)), client_(std::move(client)), next_url_(client_->first_url()) {}

Result<std::unique_ptr<RecordReader>> Pager::Fetch(std::vector<std::string> names) {
  place_ = "page " + std::to_string(pages() + 1) + " (" + ShowUrl(next_url_) + ")";
  ARROW_RETURN_NOT_OK(Blame(Turn()));
  return ReadJsonRecords({BytesOf(records_)}, JsonLayout::kFree, std::move(names));
}

std::vector<std::string> Pager::Doubts(int64_t rows) const {
  std::vector<std::string> doubts;
  if (records_.starts_with('{') && rows == 1 && endpoint_.records.empty()) {
    doubts.emplace_back(
        "the body is one object, which is read as one row; if it holds an array of records, point "
        "'records' at that");
  }
  if (!endpoint_.next.empty() && !has_next_field_ && done()) {
    doubts.push_back("the first page has nothing at " + Quote(endpoint_.next) +
                     ", so it is taken to be the last; check 'next'");
  }
  return doubts;
}

Status Pager::Blame(const Status& status) const {
  if (status.ok() || status.IsCancelled()) return status;
  return Redacted(Status::IOError(place_, ": ", status.message()).WithDetail(status.detail()));
}

Status Pager::Turn() {
  if (visited_.contains(next_url_)) {
    return Status::IOError("it was read before, so the pages loop; check 'next'");
  }
  ARROW_ASSIGN_OR_RAISE(HttpReply response, client_->Get(next_url_));
  visited_.insert(std::exchange(next_url_, {}));
  ARROW_ASSIGN_OR_RAISE(response.body, DecodeUnicode(response.body));
  if (response.status != 204 && TrimBlanks(response.body).empty()) {
    return Status::IOError("the body is empty, so records may be missing; have the server say ",
                           "that there are none with [] or HTTP 204");
  }
  ARROW_ASSIGN_OR_RAISE(const std::string link, NextLink(response));
  if (!link.empty()) {
    ARROW_ASSIGN_OR_RAISE(next_url_, ResolveUrl(response.url, link));
  }
  const PagingSigns signs = PagingSigns::Of(response, endpoint_.records);
  ARROW_ASSIGN_OR_RAISE(records_, RecordsIn(std::move(response.body)));
  if (signs.records && (!total_ || signs.records->count < total_->count)) total_ = signs.records;
  // Counting takes a pass, which a last page with no total is spared.
  if (total_ || signs.pages || !done()) {
    ARROW_ASSIGN_OR_RAISE(const int64_t count, CountRecords(records_));
    records_read_ += count;
  }
  if (done() && !endpoint_.allow_partial) ARROW_RETURN_NOT_OK(CheckWhole(signs));
  empty_pages_ = records_.find('{') == std::string::npos ? empty_pages_ + 1 : 0;
  if (empty_pages_ <= kMostEmptyPages) return Status::OK();
  return Status::IOError("over ", kMostEmptyPages, " pages in a row have no records, yet link ",
                         "to another; check 'records' and 'next'");
}

Status Pager::CheckWhole(const PagingSigns& signs) const {
  // Where links are followed, a token for later may come with the last page too.
  const bool unfollowed = !signs.next.empty() && !signs.last && pages() == 1 && !has_next_field_;
  std::string sign = signs.more;
  if (sign.empty() && total_ && total_->count > records_read_) {
    sign = total_->said + ", and " + std::to_string(records_read_) + " were read";
  }
  if (sign.empty() && signs.pages && signs.pages->count > pages() && records_read_ > 0) {
    sign = signs.pages->said;
  }
  if (sign.empty() && unfollowed) sign = "it has " + Quote(signs.next);
  if (sign.empty()) return Status::OK();
  return Status::IOError("it says that there are more records (", sign,
                         "), and no link to them is followed; point 'next' at the next page's URL",
                         unfollowed ? ", if " + Quote(signs.next) + " is that" : "",
                         ", or set 'allow_partial: true' to take only these");
}

Result<std::string> Pager::NextLink(const HttpReply& response) {
  if (endpoint_.next.empty() || response.body.empty()) return response.next_link;
  ARROW_ASSIGN_OR_RAISE(const std::optional<std::string> json,
                        JsonAt(response.body, endpoint_.next));
  has_next_field_ = json.has_value();
  if (!json || *json == "null" || *json == "false") return response.next_link;
  const std::optional<std::string> link = JsonString(*json);
  if (!link) return Status::Invalid("what is at 'next' is not text; point it at a URL");
  return link->empty() ? response.next_link : *link;
}

Result<std::string> Pager::RecordsIn(std::string body) const {
  if (endpoint_.records.empty() || body.empty()) return body;
  ARROW_ASSIGN_OR_RAISE(std::optional<std::string> json, JsonAt(body, endpoint_.records));
  if (json == "null") return "";
  if (json && (json->starts_with('[') || json->starts_with('{'))) return *std::move(json);
  return Status::Invalid("it has no array at ", Quote(endpoint_.records),
                         "; check 'records' against the body, which starts ",
                         Quote(Access::Redact(std::move(body))));
}

}  // namespace tenon
