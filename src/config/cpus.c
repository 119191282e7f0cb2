#include "config/cpus.h"

#include "base/memory.h"

#include <stdbool.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

/* The number that is the given word of a file, from 0. Returns 0 for "max", for -1 and when there is no such file. */
static uint64_t read_number(const char *folder, const char *name, int word)
{
    char *path = memory_format("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return 0;
    char words[2][32] = {"", ""};
    int count = fscanf(file, "%31s %31s", words[0], words[1]);
    fclose(file);
    return count > word && words[word][0] != '-' ? strtoull(words[word], NULL, 10) : 0;
}

/* A quota on any ancestor binds too. In a container, only the top of the mount may exist. */
static uint64_t lowest_quota(const char *mount, const char *group, bool is_version_2)
{
    uint64_t lowest = UINT64_MAX;
    char *folder = memory_format("%s%s", mount, group);
    for (; strlen(folder) >= strlen(mount); *strrchr(folder, '/') = '\0') {
        uint64_t quota = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
        uint64_t period = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", is_version_2);
        if (quota && period && quota / period < lowest)
            lowest = quota / period;
    }
    free(folder);
    return lowest;
}

static bool has_cpu_controller(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));) {
        if (strcmp(name, "cpu") == 0)
            return true;
    }
    return false;
}

/* libuv counts the quota itself only from 1.49 on. */
static uint64_t cgroup_quota(void)
{
    uint64_t lowest = UINT64_MAX;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return lowest;
    char line[PATH_MAX];
    while (fgets(line, sizeof(line), groups)) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        uint64_t quota = UINT64_MAX;
        if (!*controllers)
            quota = lowest_quota("/sys/fs/cgroup", group, true);
        else if (has_cpu_controller(controllers))
            quota = lowest_quota("/sys/fs/cgroup/cpu", group, false);
        lowest = quota < lowest ? quota : lowest;
    }
    fclose(groups);
    return lowest;
}

struct cpus cpus_count(void)
{
    struct cpus cpus = {.usable = uv_available_parallelism(), .host = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN)};
    cpus.source = cpus.usable < cpus.host ? "affinity" : "host";
    uint64_t quota = cgroup_quota();
    if (quota <= cpus.usable && quota < cpus.host) {
        cpus.usable = quota ? quota : 1;
        cpus.source = "cgroup quota";
    }
    return cpus;
}
