/* Replies in JSON or XML, as the client's Accept header asks and in the forms that stock gives them. */
#pragma once
#include "nmd/web/site.h"

/* Takes `content`, which becomes the value of `root`. An array appears in XML as one element for each item.
 */
void nm_document_reply(const NmVisit *visit, unsigned status, const char *root, json_t *content);

/* {"root": {"item": [...]}}, or {"root": {}} without items. Takes `items`. */
void nm_document_reply_list(const NmVisit *visit, const char *root, const char *item, json_t *items);

/* A RemoteException of that Java class. */
void nm_document_reply_exception(const NmVisit *visit, unsigned status, const char *java_class,
                                 const char *format, ...) G_GNUC_PRINTF(4, 5);

#define BAD_REQUEST 400, "org.apache.hadoop.yarn.webapp.BadRequestException"
#define NOT_FOUND 404, "org.apache.hadoop.yarn.webapp.NotFoundException"

bool nm_document_wants_xml(const NmVisit *visit);
/* Takes `content`. */
void nm_document_reply_xml(const NmVisit *visit, unsigned status, const char *root, json_t *content);
