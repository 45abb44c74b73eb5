#include "proto/control/account.h"

Account *account_from_message(const Locfs__Account *message)
{
    return account_new(message->name, message->uid, message->gid, message->groups,
                       MIN(message->n_groups, (size_t)ACCOUNT_MAX_GROUPS));
}

Locfs__Account account_to_message(const Account *account)
{
    Locfs__Account message = LOCFS__ACCOUNT__INIT;

    message.name = account->name;
    message.uid = account->uid;
    message.gid = account->gid;
    message.n_groups = account->n_groups;
    message.groups = account->groups;
    return message;
}
