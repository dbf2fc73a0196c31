#include "runtime/connectors/http/read_http.h"

#include <set>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/files/text/encoding.h"
#include "runtime/connectors/files/text/json_records.h"
#include "runtime/connectors/files/text/record_scan.h"
#include "runtime/connectors/files/text/tally.h"
#include "runtime/connectors/http/client.h"
#include "tenon/v1/http.pb.h"

namespace tenon {
namespace {

/// Some servers go on linking to a next page after their last record.
constexpr int kMostEmptyPages = 100;

/// For the planner: how many pages to expect when the first is not the last.
constexpr int64_t kUsualPages = 10;

Status Redacted(const Status& status) {
  return status.ok() ? status : status.WithMessage(Access::Redact(status.message()));
}

/// Walks an endpoint's pages.
class Pager {
 public:
  static Result<Pager> Make(const v1::ReadHttp& options, const Context& context) {
    ARROW_ASSIGN_OR_RAISE(
        auto client,
        HttpClient::Make(options.url(), {options.headers().begin(), options.headers().end()},
                         context));
    return Pager(options, std::move(client));
  }

  bool done() const { return next_url_.empty(); }
  int64_t pages() const { return std::ssize(visited_); }

  /// Names the page that was fetched last.
  const std::string& place() const { return place_; }

  /// Whether that page's records are one object, and whether it has anything at `next`.
  bool lone_object() const { return records_.starts_with('{'); }
  bool has_next_field() const { return has_next_field_; }

  /// Fetches the next page. Its records last until the next call.
  Result<std::unique_ptr<RecordReader>> Fetch(std::vector<std::string> names) {
    place_ = "page " + std::to_string(pages() + 1) + " (" + ShowUrl(next_url_) + ")";
    ARROW_RETURN_NOT_OK(Blame(Turn()));
    return ReadJsonRecords({BytesOf(records_)}, JsonLayout::kFree, std::move(names));
  }

  /// What is wrong with a page is the server's doing, not the pipeline's.
  Status Blame(const Status& status) const {
    if (status.ok() || status.IsCancelled()) return status;
    return Redacted(Status::IOError(place_, ": ", status.message()));
  }

 private:
  Pager(const v1::ReadHttp& options, std::unique_ptr<HttpClient> client)
      : options_(options), client_(std::move(client)), next_url_(client_->first_url()) {}

  Status Turn() {
    if (!visited_.insert(next_url_).second) {
      return Status::IOError("it was read before, so the pages loop; check 'next'");
    }
    ARROW_ASSIGN_OR_RAISE(HttpReply response, client_->Get(next_url_));
    if (response.body.starts_with(kUtf8Mark)) response.body.erase(0, kUtf8Mark.size());
    ARROW_ASSIGN_OR_RAISE(const std::string link, NextLink(response));
    next_url_.clear();
    if (!link.empty()) {
      ARROW_ASSIGN_OR_RAISE(next_url_, ResolveUrl(response.url, link));
    }
    ARROW_ASSIGN_OR_RAISE(records_, RecordsIn(std::move(response.body)));
    empty_pages_ = records_.find('{') == std::string::npos ? empty_pages_ + 1 : 0;
    if (empty_pages_ <= kMostEmptyPages) return Status::OK();
    return Status::IOError("over ", kMostEmptyPages, " pages in a row have no records, yet link ",
                           "to another; check 'records' and 'next'");
  }

  Result<std::string> NextLink(const HttpReply& response) {
    if (options_.next().empty() || response.body.empty()) return response.next_link;
    ARROW_ASSIGN_OR_RAISE(const std::optional<std::string> json,
                          JsonAt(response.body, options_.next()));
    has_next_field_ = json.has_value();
    if (!json || *json == "null" || *json == "false") return response.next_link;
    const std::optional<std::string> link = JsonString(*json);
    if (!link) return Status::Invalid("what is at 'next' is not text; point it at a URL");
    return link->empty() ? response.next_link : *link;
  }

  Result<std::string> RecordsIn(std::string body) const {
    if (options_.records().empty() || body.empty()) return body;
    ARROW_ASSIGN_OR_RAISE(std::optional<std::string> json, JsonAt(body, options_.records()));
    if (json == "null") return "";
    if (json && (json->starts_with('[') || json->starts_with('{'))) return *std::move(json);
    return Status::Invalid("it has no array at ", Quote(options_.records()),
                           "; check 'records' against the body, which starts ",
                           Quote(Access::Redact(std::move(body))));
  }

  const v1::ReadHttp& options_;
  std::unique_ptr<HttpClient> client_;
  std::string next_url_;
  std::set<std::string> visited_;
  std::string place_;
  std::string records_;
  bool has_next_field_ = false;
  int empty_pages_ = 0;
};

class PageReader final : public Reader {
 public:
  PageReader(Pager pager, const ScanPlan& plan, Context& context)
      : pager_(std::move(pager)), plan_(plan), context_(context) {}

  Result<bool> Read(Output& out) override {
    if (!page_) {
      if (pager_.done()) return false;
      ARROW_ASSIGN_OR_RAISE(auto records, pager_.Fetch(plan_.names()));
      page_ = ScanRecords(std::move(records), "page " + std::to_string(pager_.pages()), plan_,
                          context_);
    }
    const Result<bool> more = page_->Read(out);
    ARROW_RETURN_NOT_OK(Redacted(more.status()));
    if (!*more) page_.reset();
    return true;
  }

 private:
  Pager pager_;
  const ScanPlan& plan_;
  Context& context_;
  std::unique_ptr<Reader> page_;
};

class ReadHttp final : public Source {
 public:
  ReadHttp(ScanPlan plan, v1::ReadHttp options)
      : Source(std::move(plan), {.waits = true, .repeatable = false}),
        options_(std::move(options)) {}

  Result<std::unique_ptr<Reader>> Scan(std::string_view /*split*/,
                                       Context& context) const override {
    ARROW_ASSIGN_OR_RAISE(Pager pager, Pager::Make(options_, context));
    return std::make_unique<PageReader>(std::move(pager), plan(), context);
  }

 private:
  const v1::ReadHttp options_;
};

Status CheckPointer(const char* option, const std::string& pointer) {
  if (pointer.empty() || pointer.starts_with('/')) return Status::OK();
  std::string mended = "/" + pointer;
  std::ranges::replace(mended, '.', '/');
  return Status::Invalid("'", option, "' is a JSON pointer, which starts with a slash; write ",
                         Quote(mended));
}

Status TallyPage(Pager& pager, const Context& context, Tally& all) {
  ARROW_ASSIGN_OR_RAISE(const auto records, pager.Fetch({}));
  const Result<Tally> tally = TallyRecords(*records, {}, kNoEnd, context);
  ARROW_RETURN_NOT_OK(pager.Blame(tally.status()));
  if (tally->rejected_rows > 0) {
    return pager.Blame(Status::Invalid(tally->first_rejection, "; check 'records'"));
  }
  all.Append(*tally);
  return Status::OK();
}

}  // namespace

Result<v1::Discovery> DiscoverReadHttp(const v1::ReadHttp& options, bool survey, Context& context) {
  ARROW_RETURN_NOT_OK(CheckPointer("records", options.records()));
  ARROW_RETURN_NOT_OK(CheckPointer("next", options.next()));
  ARROW_ASSIGN_OR_RAISE(Pager pager, Pager::Make(options, context));
  v1::Discovery discovery;
  Tally tally;
  ARROW_RETURN_NOT_OK(TallyPage(pager, context, tally));
  if (pager.lone_object() && tally.rows == 1 && options.records().empty()) {
    discovery.add_warnings(
        "the body is one object, which is read as one row; if it holds an array of records, point "
        "'records' at that");
  }
  if (!options.next().empty() && !pager.has_next_field() && pager.done()) {
    discovery.add_warnings("the first page has nothing at " + Quote(options.next()) +
                           ", so it is taken to be the last; check 'next'");
  }
  while (!pager.done() && (survey || tally.CallsForSurvey({}))) {
    ARROW_RETURN_NOT_OK(TallyPage(pager, context, tally));
  }
  if (tally.names.empty()) {
    return Status::IOError("the server gave no records, so the columns are unknown; check 'url' ",
                           "and 'records'");
  }
  v1::ScanDetail detail;
  detail.set_surveyed(survey);
  const int64_t rows = tally.rows * (pager.done() ? 1 : kUsualPages);
  ARROW_RETURN_NOT_OK(StoreRules(ChooseRules(tally, {}, rows, discovery), detail, discovery));
  discovery.add_splits();
  return discovery;
}

Result<OperatorPtr> BindReadHttp(const v1::ReadHttp& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(ScanPlan plan, ScanPlan::Load(binding.discovery()));
  return std::make_unique<ReadHttp>(std::move(plan), options);
}

}  // namespace tenon
