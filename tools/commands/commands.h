/* The subcommands, each in the file of its name. main.c has their table. */
#pragma once
#include "tools/session.h"

bool command_run(Session *session, GError **error);
bool command_ps(Session *session, GError **error);
bool command_logs(Session *session, GError **error);
bool command_kill(Session *session, GError **error);
bool command_ls(Session *session, GError **error);
bool command_info(Session *session, GError **error);
bool command_fetch(Session *session, GError **error);
bool command_evict(Session *session, GError **error);
bool command_pin(Session *session, GError **error);
bool command_unpin(Session *session, GError **error);
bool command_verify(Session *session, GError **error);
bool command_status(Session *session, GError **error);
bool command_top(Session *session, GError **error);
bool command_doctor(Session *session, GError **error);
bool command_upgrade(Session *session, GError **error);
bool command_drain(Session *session, GError **error);
