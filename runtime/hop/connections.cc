#include "runtime/hop/connections.h"

#include <arrow/util/uri.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <ranges>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/sql/table.h"

namespace tenon::hop {
namespace {

using arrow::util::UriEscape;

constexpr std::string_view kEncrypted = "Encrypted ";
constexpr std::string_view kSecret = "${secret:";

/// What Hop hides passwords with, unless a variable says otherwise. It is public.
constexpr const char* kSeed = "0933910847463829827159347601486730416058";

/// Gives a number's bytes, the lowest first; none if it has a wrong digit.
std::string BytesOf(std::string_view digits, int base) {
  std::string bytes;
  for (const char digit : digits) {
    size_t carry = std::string_view("0123456789abcdef").substr(0, base).find(LowerAscii(digit));
    if (carry == std::string_view::npos) return "";
    for (char& byte : bytes) {
      carry += static_cast<size_t>(static_cast<uint8_t>(byte)) * base;
      byte = static_cast<char>(carry);
      carry >>= 8;
    }
    if (carry > 0) bytes += static_cast<char>(carry);
  }
  return bytes;
}

std::string PlainPassword(const std::string& stored, const Variables& variables) {
  if (!stored.starts_with(kEncrypted)) return stored;
  std::string bytes = BytesOf(stored.substr(kEncrypted.size(), 4096), 16);
  if (bytes.empty()) return "";
  const std::string* seed = variables.Find("HOP_TWO_WAY_PASSWORD_ENCODER_SEED");
  const std::string key = BytesOf(seed != nullptr ? *seed : kSeed, 10);
  bytes.resize(std::max(bytes.size(), key.size()));
  for (size_t i = 0; i < key.size(); ++i) bytes[i] = static_cast<char>(bytes[i] ^ key[i]);
  bytes.erase(bytes.find_last_not_of('\0') + 1);
  return {bytes.rbegin(), bytes.rend()};
}

bool IsLetterOrDigit(char c) {
  return IsAsciiDigit(c) || (LowerAscii(c) >= 'a' && LowerAscii(c) <= 'z');
}

/// How a server is reached, in the pieces of a URL, each escaped.
struct Address {
  std::string scheme;
  std::string place;
  std::map<std::string, std::string> options;
};

Result<Address> FromJdbc(std::string_view url) {
  for (const std::string scheme : {"postgresql", "mysql", "mariadb", "sqlite"}) {
    const std::string start = "jdbc:" + scheme + (scheme == "sqlite" ? ":" : "://");
    if (!url.starts_with(start)) continue;
    url.remove_prefix(start.size());
    const size_t query = std::min(url.find('?'), url.size());
    Address address{scheme, std::string(url.substr(0, query))};
    for (const auto part : std::views::split(url.substr(std::min(query + 1, url.size())), '&')) {
      const std::string_view option(part.begin(), part.end());
      const size_t equals = option.find('=');
      address.options[std::string(option.substr(0, equals))] =
          equals == std::string_view::npos ? "true" : option.substr(equals + 1);
    }
    return address;
  }
  return Status::Invalid("its JDBC URL is not one of PostgreSQL, MySQL, MariaDB or SQLite");
}

/// Gives a JDBC driver's option as tenon's has it; empty if there is no such.
std::string NativeOption(bool postgres, const std::string& name, const std::string& value) {
  constexpr auto kLibpq = std::to_array<std::string_view>(
      {"sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "options"});
  if (postgres) {
    if (std::ranges::count(kLibpq, name) > 0) return name + "=" + value;
    if (name == "ssl") return value == "false" ? "" : "sslmode=verify-full";
    if (name == "currentSchema") return "options=-csearch_path%3D" + value;
    if (name == "ApplicationName") return "application_name=" + value;
    return name == "connectTimeout" ? "connect_timeout=" + value : "";
  }
  const std::string mode = LowerAscii(value);
  if (name == "verifyServerCertificate" && mode == "true") return "ssl_mode=verify";
  if ((name == "useSSL" || name == "requireSSL") && mode == "true") return "ssl_mode=required";
  if (name != "sslMode") return "";
  if (mode.starts_with("verify")) return "ssl_mode=verify";
  return "ssl_mode=" + (mode == "trust" ? "required" : mode == "disable" ? "disabled" : mode);
}

/// Turns a connection's metadata into a URL.
class UrlMaker {
 public:
  UrlMaker(const Element& settings, const Variables& variables, Database& database)
      : settings_(settings), variables_(variables), database_(database) {}

  /// In the URL that is shown, `secret` takes the place of any password.
  Status Make(const std::string& secret) {
    if (settings_.Flag("sshTunnelEnabled")) {
      return Status::Invalid("its SSH tunnel is not supported");
    }
    if (!TrimBlanks(settings_.Text("attributes/SQL_CONNECT")).empty()) {
      return Status::Invalid("its SQL_CONNECT statements are not supported");
    }
    ARROW_ASSIGN_OR_RAISE(Address address, ReadAddress());
    if (address.scheme == "sqlite") {
      const std::string* home = variables_.Find("PROJECT_HOME");
      database_.url = "sqlite:" + NativePath(address.place, home != nullptr ? *home : "");
      database_.shown_url = database_.url;
      return Status::OK();
    }
    Address same = address;
    ARROW_ASSIGN_OR_RAISE(const std::string shown, Login(same, secret));
    ARROW_ASSIGN_OR_RAISE(const std::string login, Login(address, ""));
    const std::string rest = address.place + Query(address);
    database_.url = address.scheme + "://" + login + rest;
    database_.shown_url = address.scheme + "://" + shown + rest;
    return Status::OK();
  }

 private:
  Result<std::string> Setting(std::string_view key) const {
    std::string text = variables_.Expand(settings_.Text(key));
    const size_t open = text.find("${");
    const size_t close = text.find('}', open);
    if (close == std::string::npos || text.substr(open).starts_with(kSecret)) return text;
    return Status::Invalid("its ", key, " needs the variable ",
                           Quote(text.substr(open + 2, close - open - 2)), ", which -p can set");
  }

  Result<Address> ReadAddress() const {
    ARROW_ASSIGN_OR_RAISE(const std::string manual, Setting("manualUrl"));
    if (!manual.empty()) return FromJdbc(manual);
    const std::string kind = LowerAscii(settings_.tag);
    if (kind != "postgresql" && kind != "mysql" && kind != "mariadb" && kind != "sqlite") {
      return Status::Invalid("a database of type ", Quote(settings_.tag), " is not supported");
    }
    ARROW_ASSIGN_OR_RAISE(const std::string name, Setting("databaseName"));
    if (kind == "sqlite") return Address{kind, name};
    ARROW_ASSIGN_OR_RAISE(const std::string host, Setting("hostname"));
    ARROW_ASSIGN_OR_RAISE(const std::string port, Setting("port"));
    return Address{kind, host + (port.empty() ? "" : ":" + port) + "/" + UriEscape(name)};
  }

  Result<std::string> Login(Address& address, const std::string& secret) const {
    ARROW_ASSIGN_OR_RAISE(std::string user, Setting("username"));
    ARROW_ASSIGN_OR_RAISE(std::string password, Setting("password"));
    user = UriEscape(user);
    if (!password.starts_with(kSecret)) password = UriEscape(PlainPassword(password, variables_));
    if (auto own = address.options.extract("user")) user = own.mapped();
    if (auto own = address.options.extract("password")) password = own.mapped();
    if (!password.empty() && !password.starts_with(kSecret) && !secret.empty()) {
      password = std::string(kSecret) + secret + "}";
    }
    return user.empty() ? "" : user + (password.empty() ? "" : ":" + password) + "@";
  }

  std::string Query(Address& address) const {
    constexpr std::string_view kOnlyTune[] = {"defaultFetchSize",      "useCursorFetch",
                                              "useServerPrepStmts",    "rewriteBatchedStatements",
                                              "reWriteBatchedInserts", "useCompression"};
    const std::string prefix = "EXTRA_OPTION_" + settings_.tag + ".";
    for (const Element& attribute : settings_.At("attributes").children) {
      if (!attribute.tag.starts_with(prefix)) continue;
      address.options[attribute.tag.substr(prefix.size())] =
          UriEscape(variables_.Expand(attribute.text));
    }
    // Of two options that say how strict TLS is, the one named later here counts.
    std::map<std::string, std::string> native;
    for (const bool last : {false, true}) {
      for (const auto& [name, value] : address.options) {
        if (SameName(name, "sslmode") != last) continue;
        const std::string option = NativeOption(address.scheme == "postgresql", name, value);
        if (std::ranges::count(kOnlyTune, name) > 0) continue;
        if (option.empty()) {
          database_.warnings.push_back("its JDBC option " + Quote(name) + " is left out");
        } else {
          native[option.substr(0, option.find('='))] = option;
        }
      }
    }
    std::string query;
    for (const auto& [name, option] : native) query += (query.empty() ? "?" : "&") + option;
    return query;
  }

  const Element& settings_;
  const Variables& variables_;
  Database& database_;
};

}  // namespace

std::string SecretName(std::string connection) {
  std::ranges::replace_if(connection, [](char c) { return !IsLetterOrDigit(c); }, '_');
  return connection;
}

Result<Database> Database::Read(const std::string& name, const std::string& given,
                                const Project& project, const Variables& variables) {
  const Result<Element> metadata = project.Metadata("rdbms", name, variables);
  Element settings;
  if (metadata.ok() && !metadata->At("rdbms").children.empty()) {
    settings = metadata->At("rdbms").children.front();
  }
  const Element& attributes = settings.At("attributes");
  Database database{.url = given,
                    .shown_url = given,
                    .preferred_schema = variables.Expand(attributes.Text("PREFERRED_SCHEMA_NAME")),
                    .lower_case = attributes.Flag("FORCE_IDENTIFIERS_TO_LOWERCASE"),
                    .upper_case = attributes.Flag("FORCE_IDENTIFIERS_TO_UPPERCASE"),
                    .quotes_all = attributes.Flag("QUOTE_ALL_FIELDS")};
  if (given.empty()) {
    const Status made = metadata.ok()
                            ? UrlMaker(settings, variables, database).Make(SecretName(name))
                            : metadata.status();
    if (!made.ok()) {
      return Status::Invalid("connection ", Quote(name), ": ", made.message(), "; pass ",
                             metadata.ok() ? "" : "--project DIR, or ", "--connection NAME=URL");
    }
  } else if (!TrimBlanks(attributes.Text("SQL_CONNECT")).empty()) {
    database.warnings.emplace_back("its SQL_CONNECT statements are not run");
  }
  using enum sql::Dialect;
  database.habits = {.has_booleans = attributes.Flag("SUPPORTS_BOOLEAN_DATA_TYPE", true),
                     .dialect = database.url.starts_with("postgres") ? kPostgres
                                : database.url.starts_with("sqlite") ? kSqlite
                                                                     : kMysql};
  return database;
}

std::string Database::InSql(std::string name) const {
  const bool postgres = url.starts_with("postgres");
  const bool bare = std::ranges::all_of(
      name, [](char c) { return IsLetterOrDigit(c) || c == '_' || (c & 0x80) != 0; });
  if (name.size() > 2 && name.front() == name.back() && (name[0] == '"' || name[0] == '`')) {
    name = name.substr(1, name.size() - 2);
  } else if (lower_case || (postgres && bare && !quotes_all)) {
    name = LowerAscii(name);
  }
  // SQLite would take an unknown name in double quotes for text.
  const char quote = postgres ? '"' : '`';
  std::string quoted(1, quote);
  for (const char c : name) quoted.append(c == quote ? 2 : 1, c);
  return quoted + quote;
}

std::string Database::TableInSql(const std::string& table) const {
  const sql::TableName parts = sql::TableName::Parse(table).ValueOr({.name = table});
  const auto spell = [&](const std::string& part) {
    return InSql(table.find(SqlName(part)) == std::string::npos ? part : '"' + part + '"');
  };
  return (parts.schema.empty() ? "" : spell(parts.schema) + ".") + spell(parts.name);
}

std::string Database::Table(std::string schema, std::string table) const {
  if (schema.empty() && table.find('.') == std::string::npos) schema = preferred_schema;
  const auto spell = [&](std::string& part) {
    if (part.find_first_of("\"`") != std::string::npos) {
      std::ranges::replace(part, '`', '"');
    } else if (lower_case || upper_case) {
      part = lower_case ? LowerAscii(part) : UpperAscii(part);
    }
    if (!schema.empty() && part.find('.') != std::string::npos && !part.starts_with('"')) {
      part = SqlName(part);
    }
  };
  spell(table);
  spell(schema);
  return schema.empty() ? table : schema + "." + table;
}

}  // namespace tenon::hop
