#pragma once

#include <librdkafka/rdkafka.h>

#include <memory>

#include "runtime/base/shared_library.h"

namespace tenon::kafka {

/// The functions of librdkafka that are used here.
struct Library : SharedLibrary {
  Library() : SharedLibrary("librdkafka.so.1") {}

  decltype(&rd_kafka_new) create = Find<decltype(&rd_kafka_new)>("rd_kafka_new");
  TENON_IMPORT(rd_kafka_, conf_destroy);
  TENON_IMPORT(rd_kafka_, conf_new);
  TENON_IMPORT(rd_kafka_, conf_set);
  TENON_IMPORT(rd_kafka_, conf_set_dr_msg_cb);
  TENON_IMPORT(rd_kafka_, conf_set_error_cb);
  TENON_IMPORT(rd_kafka_, conf_set_log_cb);
  TENON_IMPORT(rd_kafka_, conf_set_opaque);
  TENON_IMPORT(rd_kafka_, conf_set_resolve_cb);
  TENON_IMPORT(rd_kafka_, consume_queue);
  TENON_IMPORT(rd_kafka_, consume_start_queue);
  TENON_IMPORT(rd_kafka_, consume_stop);
  TENON_IMPORT(rd_kafka_, destroy);
  TENON_IMPORT(rd_kafka_, err2str);
  TENON_IMPORT(rd_kafka_, flush);
  TENON_IMPORT(rd_kafka_, get_watermark_offsets);
  TENON_IMPORT(rd_kafka_, last_error);
  TENON_IMPORT(rd_kafka_, message_destroy);
  TENON_IMPORT(rd_kafka_, message_errstr);
  TENON_IMPORT(rd_kafka_, message_timestamp);
  TENON_IMPORT(rd_kafka_, metadata);
  TENON_IMPORT(rd_kafka_, metadata_destroy);
  TENON_IMPORT(rd_kafka_, outq_len);
  TENON_IMPORT(rd_kafka_, poll);
  TENON_IMPORT(rd_kafka_, produce);
  TENON_IMPORT(rd_kafka_, query_watermark_offsets);
  TENON_IMPORT(rd_kafka_, queue_destroy);
  TENON_IMPORT(rd_kafka_, queue_new);
  TENON_IMPORT(rd_kafka_, topic_destroy);
  TENON_IMPORT(rd_kafka_, topic_new);
};

inline const Library& Api() {
  static const Library library;
  return library;
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

}  // namespace tenon::kafka
