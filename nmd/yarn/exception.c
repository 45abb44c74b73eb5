#include "nmd/yarn/exception.h"
#include "proto/ipc_server/handshake.h"

G_DEFINE_QUARK(nm_exception, nm_exception)

const char *nm_exception_get_class(const GError *error)
{
    static const char *const classes[] = {
        [NM_EXCEPTION_YARN] = "org.apache.hadoop.yarn.exceptions.YarnException",
        [NM_EXCEPTION_INVALID_TOKEN] = RPC_INVALID_TOKEN_EXCEPTION,
        [NM_EXCEPTION_INVALID_CONTAINER] = "org.apache.hadoop.yarn.exceptions.InvalidContainerException",
        [NM_EXCEPTION_INVALID_AUX_SERVICE] = "org.apache.hadoop.yarn.exceptions.InvalidAuxServiceException",
        [NM_EXCEPTION_NOT_YET_READY] = "org.apache.hadoop.yarn.exceptions.NMNotYetReadyException",
    };

    return classes[error->domain == NM_EXCEPTION ? error->code : NM_EXCEPTION_YARN];
}
