/* Each routing over one real folder, with a clock that the test moves. */
#include "base/memory.h"
#include "gateway/files/path.h"
#include "gateway/files/router.h"

#include <ftw.h>
#include <setjmp.h>
#include <unistd.h>

#include <cmocka.h>

static char folder[] = "/tmp/yoke-routing-XXXXXX";
static char root[PATH_MAX];
static struct config config;
static struct site site;
static struct router router;
static struct gateway_stats stats;
static uint64_t now_ms;

static void discard_log(struct span line)
{
    (void)line;
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int make_folder(void **state)
{
    (void)state;
    static const char *const folders[] = {
        "public",      "public/admin",       "public/docs",           "public/empty", "public/v1.2", "public/d.php",
        "public/.git", "public/.well-known", "public/.well-known/in", "public-not",   "storage",
    };
    static const char *const files[] = {
        "public/index.php",
        "public/index.html",
        "public/app.js",
        "public/LICENSE",
        "public/other.php",
        "public/LOUD.PHP",
        "public/admin/index.php",
        "public/admin/index.html",
        "public/docs/index.html",
        "public/v1.2/index.html",
        "public/d.php/in.php",
        "public/other.php.bak",
        "public/.env",
        "public/.git/config",
        "public/.well-known/token",
        "public/.well-known/in/index.php",
        "public-not/a.txt",
        "storage/a.txt",
        "storage/a.php",
        "storage/.secret",
    };
    static const char *const links[][2] = {
        {"../storage", "public/storage"}, {"../public-not/a.txt", "public/near.txt"},
        {"app.js", "public/alias.js"},    {"other.php", "public/other.txt"},
        {".env", "public/env.txt"},       {".git", "public/repository"},
        {"loop.txt", "public/loop.txt"},  {"../storage/.secret", "public/secret.txt"},
    };
    log_configure(LOG_LEVEL_ERROR, LOG_FORMAT_TEXT, discard_log);
    assert_int_equal(chdir(mkdtemp(folder)), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
        assert_int_equal(mkdir(folders[i], 0755), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        put(files[i], files[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(links); i++)
        assert_int_equal(symlink(links[i][0], links[i][1]), 0);
    put("public/config.old", "\xef\xbb\xbf\n<?PHP $password = 1;");
    put("public/tool.sh", "#!/usr/bin/php\n<?php ");
    assert_int_equal(mkfifo("public/pipe.txt", 0644), 0);
    return realpath("public", root) == NULL;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    return nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

/* The entry file is named from the root. */
static void start(struct config wanted)
{
    static char entry[2 * PATH_MAX];
    snprintf(entry, sizeof(entry), "%s/%s", root, wanted.entry_file != NULL ? wanted.entry_file : "");
    config = wanted;
    config.document_root = root;
    config.entry_file = wanted.entry_file != NULL ? entry : NULL;
    memset(&router, 0, sizeof(router));
    memset(&stats, 0, sizeof(stats));
    assert_int_equal(site_init(&site, &config), 0);
    site_move(&site, root, wanted.entry_file != NULL ? entry : "");
    router_init(&router, &site, &stats);
}

static int stop(void **state)
{
    (void)state;
    router_free(&router);
    site_free(&site);
    return 0;
}

/* A file's contents, "run SCRIPT +PATH_INFO", "folder" or a status. */
static const char *answer(const char *target)
{
    static char text[256];
    struct route route = router_find(&router, span_of(target), now_ms);
    struct span script = route.script_name.length > 0 ? route.script_name : SPAN("entry");
    if (route.kind == ROUTE_FILE)
        snprintf(text, sizeof(text), "%.*s", (int)route.file->content->size, route.file->content->bytes);
    else if (route.kind == ROUTE_PHP)
        snprintf(text, sizeof(text), "run %.*s%s%.*s", (int)script.length, script.data,
                 route.path_info.length > 0 ? " +" : "", (int)route.path_info.length,
                 route.path_info.length > 0 ? route.path_info.data : "");
    else
        snprintf(text, sizeof(text), "%u", route.status);
    return route.kind == ROUTE_FOLDER ? "folder" : text;
}

#define ROUTES(target, expected) assert_string_equal(answer(target), expected)

static void assert_guarded(const char *when_missing)
{
    static const char *const refused[] = {
        "/.env",
        "/%2eenv",
        "/.git/config",
        "/a/.b/c",
        "/./app.js",
        "/docs/../app.js",
        "/../storage/a.txt",
        "/%2e%2e%2fstorage/a.txt",
        "/.well-known",
        "/.well-known/",
        "/.well-known/../.env",
        "/.well-known/.a",
        "/a/.well-known/b",
        "/.well-known/in/index.php",
        "/%c0%ae%c0%ae/a",
        "/storage/a.txt",
        "/near.txt",
        "/env.txt",
    };
    static const char *const missing[] = {"/other.php.bak", "/other.txt", "/config.old",
                                          "/tool.sh",       "/pipe.txt",  "/loop.txt"};
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
        ROUTES(refused[i], "404");
    for (size_t i = 0; i < ARRAY_LENGTH(missing); i++)
        ROUTES(missing[i], when_missing);
    ROUTES("/a%00.js", "400");
    ROUTES("/a%2", "400");
    ROUTES("/.well-known/token", "public/.well-known/token");
    ROUTES("//%61pp.js?a=/.b", "public/app.js");
    ROUTES("/alias.js", "public/app.js");
}

static void worker_mode_sends_assets_and_runs_only_the_entry(void **state)
{
    (void)state;
    start((struct config){.worker_mode = true, .entry_file = "index.php"});
    static const char *const targets[] = {"/",        "*",          "/LICENSE",        "/docs/",
                                          "/app.js/", "/other.php", "/index.php/a.js", "/caf%C3%A9"};
    for (size_t i = 0; i < ARRAY_LENGTH(targets); i++)
        ROUTES(targets[i], "run entry");
    assert_int_equal(counter_get(&stats.static_cache_misses) + counter_get(&stats.static_cache_hits), 0);
    ROUTES("/missing.js", "run entry");
    ROUTES("/v1.2", "run entry");
    ROUTES("/.well-known/openid-configuration", "run entry");
    assert_guarded("run entry");
}

static void a_framework_gets_the_path_after_its_entry(void **state)
{
    (void)state;
    start((struct config){.entry_file = "index.php"});
    ROUTES("/users/1", "run entry");
    ROUTES("/other.php", "run entry");
    ROUTES("/other.php/a", "run entry");
    ROUTES("/index.php", "run entry");
    ROUTES("/index.php/a%20b/c.js?d", "run entry +/a b/c.js");
    ROUTES("/missing.js", "run entry");
    assert_guarded("run entry");
}

static void a_single_page_answers_every_bare_path(void **state)
{
    (void)state;
    start((struct config){.entry_file = "../storage/a.txt"});
    ROUTES("/", "storage/a.txt");
    ROUTES("/docs/", "storage/a.txt");
    ROUTES("/LICENSE", "storage/a.txt");
    ROUTES("/missing.js", "404");
    ROUTES("/.well-known/missing", "404");
    ROUTES("/other.php", "run /other.php");
    ROUTES("/other.php/a", "404");
    ROUTES("/missing.php", "404");
    ROUTES("/storage/a.php", "404");
    assert_guarded("404");
}

static void traditional_routing_maps_paths_to_files(void **state)
{
    (void)state;
    start((struct config){0});
    ROUTES("/", "run /index.php");
    ROUTES("/LICENSE", "public/LICENSE");
    ROUTES("/LOUD.PHP", "run /LOUD.PHP");
    ROUTES("/other.php/", "run /other.php +/");
    ROUTES("/other.php/a/b.php/c", "run /other.php +/a/b.php/c");
    ROUTES("/d.php/in.php/a", "run /d.php/in.php +/a");
    ROUTES("/admin/", "run /admin/index.php");
    ROUTES("/docs/", "public/docs/index.html");
    ROUTES("/admin", "folder");
    ROUTES("/v1.2", "folder");
    ROUTES("/missing.php", "404");
    ROUTES("/app.js/a.php", "404");
    ROUTES("/storage/a.php", "404");
    ROUTES("/repository/config", "404");
    static const char *const fallen_back[] = {"/empty",         "/empty/",   "/2027/post/",     "/missing.js",
                                              "/missing.php/a", "/LICENSE/", "/.well-known/in/"};
    for (size_t i = 0; i < ARRAY_LENGTH(fallen_back); i++)
        ROUTES(fallen_back[i], "run /index.php");
    assert_guarded("run /index.php");

    assert_int_equal(rename("public/index.php", "index.php"), 0);
    now_ms += 1000;
    ROUTES("/missing", "public/index.html");
    assert_int_equal(rename("public/index.html", "index.html"), 0);
    now_ms += 1000;
    ROUTES("/missing", "404");
    assert_int_equal(rename("index.php", "public/index.php") + rename("index.html", "public/index.html"), 0);
}

static void without_a_root_no_file_is_served(void **state)
{
    start((struct config){.entry_only = true, .entry_file = "index.php"});
    ROUTES("/app.js", "run entry");
    ROUTES("/.env", "run entry");
    ROUTES("/../a", "400");
    stop(state);
    start((struct config){.entry_only = true, .entry_file = "index.html"});
    ROUTES("/", "404");
}

static void links_may_lead_to_allowed_paths_only(void **state)
{
    (void)state;
    start((struct config){.symlink_allow_paths = " ../storage , /etc,../public-no"});
    ROUTES("/storage/a.txt", "storage/a.txt");
    ROUTES("/storage/a.php", "run /storage/a.php");
    ROUTES("/secret.txt", "404");
    ROUTES("/near.txt", "404");
}

static void a_change_shows_within_a_second(void **state)
{
    (void)state;
    start((struct config){.entry_file = "index.php"});
    ROUTES("/new.txt", "run entry");
    put("public/new.txt", "one");
    now_ms += 1000;
    ROUTES("/new.txt", "one");
    put("public/new.txt", "two");
    now_ms += 1000;
    ROUTES("/new.txt", "two");
    unlink("public/new.txt");
    now_ms += 1000;
    ROUTES("/new.txt", "run entry");
}

static void the_cache_stays_within_its_bounds(void **state)
{
    (void)state;
    start((struct config){.entry_file = "index.php"});
    char target[32];
    for (int i = 0; i < 3 * FILE_CACHE_BUCKETS; i++) {
        if (i == 2 * FILE_CACHE_BUCKETS)
            router.files.max_weight = 4096;
        snprintf(target, sizeof(target), "/%d.js", i);
        ROUTES(target, "run entry");
        assert_true(router.files.count <= FILE_CACHE_BUCKETS && router.files.weight <= router.files.max_weight);
        ROUTES("/app.js", "public/app.js");
    }
    assert_int_equal(counter_get(&stats.static_cache_misses), 3 * FILE_CACHE_BUCKETS + 1);
}

static void source_is_known_under_any_spelling(void **state)
{
    (void)state;
    static const char *const sources[] = {
        "/a.php",     "/a.PhP",    "/a.php5",         "/a.phtml", "/a.phar",       "/a.phps",       "/a.inc",
        "/a.pht",     "/a.php~",   "/#a.php#",        "/a.php.",  "/a.php ",       "/a.php.bak",    "/a.php.gz",
        "/a.php_old", "/a.phpold", "/a.php-2027.txt", "/a.inc.1", "/a.php::$DATA", "/a.PHTML.orig",
    };
    static const char *const others[] = {"/php.js",     "/mode-php.js",   "/jquery.phpdate.js",
                                         "/a.php/b.js", "/a.include.css", "/php"};
    for (size_t i = 0; i < ARRAY_LENGTH(sources); i++)
        assert_true(path_names_source(span_of(sources[i])));
    for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
        assert_false(path_names_source(span_of(others[i])));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(worker_mode_sends_assets_and_runs_only_the_entry, stop),
        cmocka_unit_test_teardown(a_framework_gets_the_path_after_its_entry, stop),
        cmocka_unit_test_teardown(a_single_page_answers_every_bare_path, stop),
        cmocka_unit_test_teardown(traditional_routing_maps_paths_to_files, stop),
        cmocka_unit_test_teardown(without_a_root_no_file_is_served, stop),
        cmocka_unit_test_teardown(links_may_lead_to_allowed_paths_only, stop),
        cmocka_unit_test_teardown(a_change_shows_within_a_second, stop),
        cmocka_unit_test_teardown(the_cache_stays_within_its_bounds, stop),
        cmocka_unit_test(source_is_known_under_any_spelling),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
