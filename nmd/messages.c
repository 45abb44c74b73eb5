#include "nmd/messages.h"

void nm_message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

void nm_message_replace(void *message, const ProtobufCMessage *value)
{
    void **slot = message;
    void *copy = proto_copy(value);

    nm_message_free(*slot);
    *slot = copy;
}

Locfs__Account nm_account_to_message(const Account *account)
{
    Locfs__Account message = LOCFS__ACCOUNT__INIT;

    message.name = account->name;
    message.uid = account->uid;
    message.gid = account->gid;
    message.n_groups = account->n_groups;
    message.groups = account->groups;
    return message;
}

Account *nm_account_from_message(const Locfs__Account *message)
{
    return account_new(message->name, message->uid, message->gid, message->groups, message->n_groups);
}
