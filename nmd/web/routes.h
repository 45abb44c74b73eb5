/* The web server's handlers, and the table that leads to them. */
#pragma once
#include "nmd/web/site.h"

/* Replies to a visit whose arguments are not yet set. */
void nm_routes_dispatch(NmVisit *visit, const char *path);

/* rest.c */
void nm_rest_get_info(const NmVisit *visit);
void nm_rest_list_applications(const NmVisit *visit);
void nm_rest_get_application(const NmVisit *visit);
void nm_rest_list_containers(const NmVisit *visit);
void nm_rest_get_container(const NmVisit *visit);
void nm_rest_list_services(const NmVisit *visit);
void nm_rest_get_resource(const NmVisit *visit);

/* rest_logs.c */
void nm_rest_list_logs(const NmVisit *visit);
void nm_rest_get_log(const NmVisit *visit);

/* page.c */
void nm_page_get(const NmVisit *visit);
void nm_page_get_asset(const NmVisit *visit);
void nm_page_get_state(const NmVisit *visit);
void nm_page_get_cache(const NmVisit *visit);

/* log_page.c */
void nm_log_page_get(const NmVisit *visit);
void nm_log_page_get_bytes(const NmVisit *visit);

/* conf_page.c, jmx.c and prometheus.c */
void nm_conf_page_get(const NmVisit *visit);
void nm_jmx_get(const NmVisit *visit);
void nm_prometheus_get(const NmVisit *visit);
