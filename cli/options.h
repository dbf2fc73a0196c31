#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

/// The flags as they were typed. Each command checks those that it takes; empty means not given.
struct Options {
  /// What one process may use.
  struct Process {
    std::optional<int> threads;
    std::string memory;
    std::string spill_dir;
    std::string spill_quota;
    std::string secrets_dir;
    std::vector<std::string> allow_paths;
    std::vector<std::string> allow_hosts;
  };

  /// The files that secure a process's listeners and channels.
  struct Security {
    std::string tls_cert;
    std::string tls_key;
    std::string tls_ca;
    std::string token_file;
  };

  /// Settings that change no result.
  struct Tuning {
    std::string strategy;
    uint32_t batch_rows = 0;
    std::string split_bytes;
    bool hide_keys = false;
    bool as_drawn = false;
  };

  /// A pipeline file, and NAME=VALUE pairs that adjust it.
  struct Pipeline {
    std::string file;
    std::vector<std::string> params;
    std::vector<std::string> connections;
    std::vector<std::string> captures;
    std::vector<std::string> injections;
    std::vector<std::string> uploads;
    std::vector<std::string> environments;
    std::string project;
    bool until_caught_up = false;
    bool resnapshot = false;
  };

  /// For `tenon join` and `tenon diff`.
  struct OneLiner {
    std::string first;
    std::string second;
    std::string output = "-";
    std::vector<std::string> keys;
    std::vector<std::string> right_keys;
    std::vector<std::string> compare;
    std::vector<std::string> ignore;
    std::string type;
    std::string expect;
    std::string where;
    std::string indicator;
    std::string flag;
    std::string changes;
    bool nulls_equal = false;
    bool old_columns = false;
    std::vector<std::string> types;
    bool excel_safe = false;
    bool only_changes = false;
    bool exit_code = false;
  };

  /// For `tenon preview` and `tenon head`.
  struct Look {
    std::string transform;
    int rows = 20;
    bool wide = false;
    std::string sheet;
  };

  /// For `tenon coordinator` and `tenon worker`, which have their own default addresses.
  struct Server {
    std::optional<std::string> listen;
    std::optional<std::string> http;
    std::string advertise;
    std::string state_dir;
    std::string state_url;
    std::string checkpoint_dir;
    std::string move_from;
    std::string move_to;
    std::string old_token_file;
    std::string files_dir;
    std::string upload_limit;
    std::string log_level = "info";
    std::string log_format = "text";
    std::optional<int> lease_ms;
    std::optional<int> heartbeat_ms;

    /// The process that a worker must not outlive, or 0.
    int parent = 0;
  };

  Process process;
  Security security;
  Tuning tuning;
  Pipeline pipeline;
  OneLiner one_liner;
  Look look;
  Server server;

  std::string coordinator = "127.0.0.1:7070";

  /// The coordinator of a command that by default needs none.
  std::string through;

  int reconnect_ms = 45'000;
  bool insecure = false;

  std::string job_id;
  std::string job_key;
  std::string replace;
  bool dry_run = false;
  bool repair = false;
  bool detach = false;
  int workers = 0;
  uint32_t limit = 0;

  std::string report;
  std::string format;
  bool json = false;
  bool quiet = false;
  bool profile = false;
};

}  // namespace tenon
