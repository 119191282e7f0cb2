#include "cli/privileges.h"

#include "base/memory.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define DEFAULT_USER "www-data"

struct identity {
    uid_t uid;
    gid_t gid;
    const struct passwd *account; /* NULL for a bare number */
};

static bool parse_id(const char *text, id_t *id)
{
    unsigned long long value = strtoull(text, NULL, 10);
    *id = (id_t)value;
    return text[0] && !text[strspn(text, "0123456789")] && value < UINT32_MAX;
}

static int find_identity(const char *user, const char *group, struct identity *identity, struct notes *faults)
{
    identity->account = getpwnam(user);
    if (identity->account) {
        identity->uid = identity->account->pw_uid;
    } else if (parse_id(user, &identity->uid)) {
        identity->account = getpwuid(identity->uid);
    } else {
        notes_add(faults, "There is no user \"%s\" to run as: create it, or choose another with --user", user);
        return -ENOENT;
    }

    const struct group *entry = group ? getgrnam(group) : NULL;
    if (entry) {
        identity->gid = entry->gr_gid;
    } else if (!group && identity->account) {
        identity->gid = identity->account->pw_gid;
    } else if (!group) {
        notes_add(faults, "The user %s has no account, and so no group: give both, as --user %s:GROUP", user, user);
        return -ENOENT;
    } else if (!parse_id(group, &identity->gid)) {
        notes_add(faults, "There is no group \"%s\" to run as: create it, or choose another with --user", group);
        return -ENOENT;
    }
    return 0;
}

static int become(const struct identity *identity, const char *user)
{
    /* Copied first, since looking up the groups may overwrite the account. */
    char *name = memory_format("%s", identity->account ? identity->account->pw_name : user);
    setenv("HOME", identity->account ? identity->account->pw_dir : "/", 1);
    setenv("USER", name, 1);
    setenv("LOGNAME", name, 1);
    bool failed = (identity->account ? initgroups(name, identity->gid) : setgroups(0, NULL)) < 0 ||
                  setgid(identity->gid) < 0 || setuid(identity->uid) < 0;
    int error = failed ? -errno : 0;
    free(name);
    return error;
}

static int change_user(const char *specification, struct notes *faults)
{
    char *user = memory_format("%s", specification);
    char *group = user;
    strsep(&group, ":");
    struct identity identity;
    int error = find_identity(user, group, &identity, faults);
    bool is_change = !error && (identity.uid != geteuid() || (group && identity.gid != getegid()));
    if (is_change && geteuid() != 0) {
        notes_add(faults, "--user is \"%s\", but only root can change user: start as root, or leave it out",
                  specification);
        error = -EPERM;
    } else if (is_change && (error = become(&identity, user))) {
        notes_add(faults, "Cannot become the user \"%s\": %s. Start as that user, or stay root with --user root",
                  specification, strerror(-error));
    }
    free(user);
    return error;
}

int privileges_drop(const char *user, struct notes *faults)
{
    int error = user || geteuid() == 0 ? change_user(user ? user : DEFAULT_USER, faults) : 0;
    prctl(PR_SET_DUMPABLE, 0);
    return error;
}
