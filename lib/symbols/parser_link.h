// The parent's end of a confined parser: it starts the child, makes calls with a deadline, and
// decides whose fault a failure is.
#pragma once

#include "symbols/parser_wire.h"

struct parser_link;

// Starts the first child, so that a host that cannot confine one is found out at once.
struct parser_link *parser_link_create(const struct parser_options *options, struct error *err);
void parser_link_destroy(struct parser_link *link); // Accepts NULL.

// fd is sent along unless it is -1. A call that needs no handle starts a child if there is none.
enum parser_status parser_link_call(struct parser_link *link, struct parser_request request, int fd,
				    struct parser_results results);

struct parser_stats parser_link_stats(const struct parser_link *link);
