#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/connectors/files/text/records.h"
#include "runtime/connectors/http/client.h"
#include "runtime/connectors/http/paging_signs.h"

namespace tenon {

/// The options that read_http and read_changes share.
struct Endpoint {
  template <class Options>
  static Endpoint Of(const Options& options) {
    return {options.url(),
            {options.headers().begin(), options.headers().end()},
            options.records(),
            options.next(),
            options.allow_partial()};
  }

  std::string url;
  std::map<std::string, std::string> headers;
  std::string records;
  std::string next;
  bool allow_partial = false;
};

/// Walks an endpoint's pages. It fails rather than end before the listing does.
class Pager {
 public:
  /// `context` must outlive it.
  static Result<Pager> Make(Endpoint endpoint, const Context& context);

  bool done() const { return next_url_.empty(); }
  int64_t pages() const { return std::ssize(visited_); }

  /// Names the page that was fetched last.
  const std::string& place() const { return place_; }

  /// Fetches the next page. Its records last until the next call. If the server is Unreachable, the
  /// next call asks for the same page.
  Result<std::unique_ptr<RecordReader>> Fetch(std::vector<std::string> names);

  /// Warnings of options that look wrong, once the first page has given that many rows.
  std::vector<std::string> Doubts(int64_t rows) const;

  /// What is wrong with a page is the server's doing, not the pipeline's.
  Status Blame(const Status& status) const;

 private:
  Pager(Endpoint endpoint, std::unique_ptr<HttpClient> client);

  Status Turn();
  Status CheckWhole(const PagingSigns& signs) const;
  Result<std::string> NextLink(const HttpReply& response);
  Result<std::string> RecordsIn(std::string body) const;

  Endpoint endpoint_;
  std::unique_ptr<HttpClient> client_;
  std::string next_url_;
  std::set<std::string> visited_;
  std::string place_;
  std::string records_;
  bool has_next_field_ = false;
  int empty_pages_ = 0;
  int64_t records_read_ = 0;

  /// The lowest that any page gave, since records may come and go meanwhile.
  std::optional<PagingSigns::Count> total_;
};

/// Blanks any secret that a server has repeated into an error.
Status Redacted(const Status& status);

}  // namespace tenon
