#include "proto/hdfs_writer/session.h"
#include "common/error.h"
#include <string.h>

static void message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

GPtrArray *hdfs_suspects_new(void)
{
    return g_ptr_array_new_with_free_func(message_free);
}

bool hdfs_session_call(const HdfsSession *session, const char *method, const ProtobufCMessage *request,
                       const ProtobufCMessageDescriptor *response_type, GError **error)
{
    void *response = namenode_call(session->namenode, &session->caller, method, request, response_type,
                                   session->cancel, NULL, error);

    if (response == NULL)
        return false;
    message_free(response);
    return true;
}

bool hdfs_session_make_dirs(const HdfsSession *session, const char *path, unsigned mode, GError **error)
{
    Hdfs__FsPermission permission = HDFS__FS_PERMISSION__INIT;
    Hdfs__MkdirsRequest request = HDFS__MKDIRS_REQUEST__INIT;

    permission.perm = mode;
    request.src = (char *)path;
    request.masked = &permission;
    request.create_parent = true;
    return hdfs_session_call(session, "mkdirs", &request.base, &hdfs__mkdirs_response__descriptor, error);
}

bool hdfs_session_set_group(const HdfsSession *session, const char *path, const char *group, GError **error)
{
    Hdfs__SetOwnerRequest request = HDFS__SET_OWNER_REQUEST__INIT;

    request.src = (char *)path;
    request.groupname = (char *)group;
    return hdfs_session_call(session, "setOwner", &request.base, &hdfs__set_owner_response__descriptor,
                             error);
}

bool hdfs_session_rename(const HdfsSession *session, const char *from, const char *to, GError **error)
{
    Hdfs__Rename2Request request = HDFS__RENAME2_REQUEST__INIT;

    request.src = (char *)from;
    request.dst = (char *)to;
    request.overwrite_dest = true;
    return hdfs_session_call(session, "rename2", &request.base, &hdfs__rename2_response__descriptor, error);
}

bool hdfs_session_delete(const HdfsSession *session, const char *path, GError **error)
{
    Hdfs__DeleteRequest request = HDFS__DELETE_REQUEST__INIT;

    request.src = (char *)path;
    return hdfs_session_call(session, "delete", &request.base, &hdfs__delete_response__descriptor, error);
}

/* Returns whether the next page may hold more. */
static bool take_page(const Hdfs__DirectoryListing *page, const char *prefix, GPtrArray *names)
{
    for (size_t i = 0; i < page->n_partial_listing; i++) {
        const ProtobufCBinaryData *path = &page->partial_listing[i]->path;
        g_autofree char *name = g_strndup((const char *)path->data, path->len);

        if (name == NULL || !g_str_has_prefix(name, prefix))
            return false;
        g_ptr_array_add(names, g_steal_pointer(&name));
    }
    return page->n_partial_listing > 0 && page->remaining_entries > 0;
}

GPtrArray *hdfs_session_list(const HdfsSession *session, const char *dir, const char *prefix, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    Hdfs__GetListingRequest request = HDFS__GET_LISTING_REQUEST__INIT;

    request.src = (char *)dir;
    for (bool more = true; more;) {
        const char *after = names->len > 0 ? g_ptr_array_index(names, names->len - 1) : prefix;

        request.start_after = (ProtobufCBinaryData){strlen(after), (uint8_t *)after};
        Hdfs__GetListingResponse *response =
            namenode_call(session->namenode, &session->caller, "getListing", &request.base,
                          &hdfs__get_listing_response__descriptor, session->cancel, NULL, error);
        if (response == NULL)
            return NULL;
        more = response->dir_list != NULL && take_page(response->dir_list, prefix, names);
        message_free(response);
    }
    return g_steal_pointer(&names);
}
