// from_c KEY PACK records one blocked request, with no protobuf library.
#include <evpack/evpack.h>
#include <stdio.h>
#include <stdlib.h>

// A harness would serialize its records with protobuf-c, nanopb or the like.
// source_id: 1, source {id: 1, name: "proxy", vantage: OUTSIDE, coverage: NETWORK}
static const char kSource[] = "\030\001\202\001\015\010\001\022\005proxy\030\001\040\002";
// source_id: 1, request {host: "registry.example", port: 443, protocol: TCP, outcome: BLOCKED}
static const char kRequest[] =
    "\030\001\042\031\012\020registry.example\020\273\003\030\001\060\002";
// source_id: 1, source_end {dropped: 0}
static const char kSourceEnd[] = "\030\001\212\001\002\010\000";

static void Check(evpack_error* error) {
  if (error == NULL) return;
  fputs(evpack_error_message(error), stderr);
  fputs("\n", stderr);
  evpack_error_free(error);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: from_c KEY PACK\n", stderr);
    return 2;
  }
  evpack_key* key = NULL;
  evpack_writer* writer = NULL;
  uint8_t run_id[EVPACK_RUN_ID_SIZE];
  Check(evpack_key_load(argv[1], &key));
  Check(evpack_new_run_id(run_id));
  Check(evpack_open(argv[2], key, "proxy", run_id, 0, &writer));
  evpack_key_free(key);

  Check(evpack_append_now(writer, kSource, sizeof(kSource) - 1));
  Check(evpack_append_now(writer, kRequest, sizeof(kRequest) - 1));
  Check(evpack_append_now(writer, kSourceEnd, sizeof(kSourceEnd) - 1));
  Check(evpack_seal(writer));
  evpack_close(writer);
  return 0;
}
