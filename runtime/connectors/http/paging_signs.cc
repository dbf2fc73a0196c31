#include "runtime/connectors/http/paging_signs.h"

#include <re2/re2.h>
#include <simdjson.h>

#include <algorithm>
#include <span>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/values/parse.h"

namespace tenon {
namespace {

using Text = std::string_view;

// Keys, in lower case and with only their letters.
constexpr Text kMore[] = {"hasmore",      "hasmorepages", "hasmoreresults",
                          "hasmoreitems", "hasnext",      "hasnextpage",
                          "more",         "morerecords",  "moreresults"};
constexpr Text kCut[] = {"truncated", "istruncated", "incompleteresults"};
constexpr Text kLast[] = {"islast", "islastpage", "last", "lastpage", "done", "endofstream"};
constexpr Text kNext[] = {
    "next",       "nextpage",      "nexturl",           "nextpageurl",          "nextpageuri",
    "nextlink",   "odatanextlink", "nextrecordsurl",    "nextpagetoken",        "nexttoken",
    "nextcursor", "nextoffset",    "continuationtoken", "nextcontinuationtoken"};
constexpr Text kRecords[] = {"total",        "totalcount",   "totalresults",
                             "totalitems",   "totalrecords", "totalelements",
                             "totalentries", "totalsize",    "odatacount"};
constexpr Text kPages[] = {"totalpages", "pagecount", "lastpage"};
constexpr Text kHolders[] = {"meta",       "metadata", "responsemetadata", "paging",
                             "pagination", "page",     "pageinfo",         "info",
                             "links",      "cursor"};

constexpr int kMostDepth = 8;

bool Among(std::span<const Text> keys, Text key) {
  std::string letters = LowerAscii(key);
  std::erase_if(letters, [](char c) { return c < 'a' || c > 'z'; });
  return std::ranges::count(keys, letters) > 0;
}

std::string Child(std::string pointer, Text key) {
  pointer += '/';
  for (const char c : key) pointer += c == '~' ? "~0" : c == '/' ? "~1" : Text(&c, 1);
  return pointer;
}

void NoteValue(Text key, const std::string& pointer, Text json, PagingSigns& signs) {
  const std::string said = Quote(pointer) + " is " + std::string(json.substr(0, 20));
  const bool flag = json == "true" || json == "false";
  if (flag && (Among(kMore, key) || Among(kLast, key))) {
    if (Among(kMore, key) == (json == "true")) {
      signs.more = said;
    } else {
      signs.last = true;
    }
  }
  if (json == "true" && Among(kCut, key)) signs.more = said;
  const std::optional<int64_t> count =
      ParseInteger(json.starts_with('"') ? json.substr(1, json.size() - 2) : json);
  if (count && Among(kRecords, key)) signs.records = {*count, said};
  if (count && Among(kPages, key)) signs.pages = {*count, said};
  const bool leads_on = count ? *count > 0 : json.starts_with('"') && json.size() > 2;
  if (leads_on && Among(kNext, key)) signs.next = pointer;
}

/// Looks at the objects around the records, and at those that hold paging. It stops at bad JSON,
/// which reading the records reports.
void NoteObject(simdjson::ondemand::object object, const std::string& pointer, Text records,
                int depth, PagingSigns& signs) {
  for (auto field : object) {
    Text key;
    simdjson::ondemand::value value;
    if (field.unescaped_key().get(key) != simdjson::SUCCESS ||
        field.value().get(value) != simdjson::SUCCESS) {
      return;
    }
    const std::string child = Child(pointer, key);
    const Text json = TrimBlanks(value.raw_json_token());
    if (child == records) continue;
    if (!json.starts_with('{')) {
      // A link may be an object, as in HAL.
      const bool in_link =
          (key == "href" || key == "url" || key == "link") && pointer.ends_with("/next");
      NoteValue(in_link ? "next" : key, child, json, signs);
    } else if (depth < kMostDepth &&
               (Among(kHolders, key) || key == "next" || records.starts_with(child + "/"))) {
      simdjson::ondemand::object inner;
      if (value.get_object().get(inner) != simdjson::SUCCESS) return;
      NoteObject(inner, child, records, depth + 1, signs);
    }
  }
}

void NoteRange(const HttpReply& reply, PagingSigns& signs) {
  static const RE2 form(R"((?i)\s*(?:([a-z_]+)[ =]\s*)?(\d+)-(\d+)/(\d+).*)");
  const std::string said = "its Content-Range is " + Quote(reply.range);
  std::string unit;
  int64_t first = 0;
  int64_t last = 0;
  int64_t total = 0;
  if (!RE2::FullMatch(reply.range, form, &unit, &first, &last, &total)) {
    if (reply.status == 206) signs.more = "it is HTTP 206, a part of the whole";
  } else if (LowerAscii(unit) != "bytes") {
    signs.records = {total, (reply.status == 206 ? "it is HTTP 206, and " : "") + said};
  } else if (first > 0 || last < total - 1) {
    signs.more = said;
  }
}

}  // namespace

PagingSigns PagingSigns::Of(const HttpReply& reply, std::string_view records) {
  PagingSigns signs;
  if (!records.empty()) {
    const simdjson::padded_string padded(reply.body);
    simdjson::ondemand::parser parser;
    simdjson::ondemand::document document;
    simdjson::ondemand::object root;
    if (parser.iterate(padded).get(document) == simdjson::SUCCESS &&
        document.get_object().get(root) == simdjson::SUCCESS) {
      NoteObject(root, "", records, 0, signs);
    }
  }
  if (const std::optional<int64_t> total = ParseInteger(reply.total)) {
    signs.records = {*total, "its X-Total-Count is " + reply.total};
  }
  if (reply.status == 206 || !reply.range.empty()) NoteRange(reply, signs);
  return signs;
}

}  // namespace tenon
