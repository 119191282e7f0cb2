<?php

namespace Yoke\Tests;

/** A save handler that chooses its storage in its constructor, as Symfony's does, and outlives that request. */
final class SessionStorageTest extends ServerTestCase
{
    private const BOOT = '
        class Files extends SessionHandler {
            public function __construct(string $folder) {
                ini_set("session.save_path", __DIR__ . "/$folder");
                ini_get("session.save_handler") === "files" || ini_set("session.save_handler", "files");
            }
        }
        array_map(fn ($name) => mkdir(__DIR__ . "/$name"), ["a", "b", "own"]);';

    private const HANDLER = '
        static $handlers = [];
        $before = ini_get("session.save_path");
        if (isset($_GET["forget"])) {
            $handlers = [];
            $handlers["plain"] = new SessionHandler();
        }
        if (isset($_GET["with"])) {
            session_set_save_handler($handlers[$_GET["with"]] ??= new Files($_GET["with"]));
        }
        isset($_GET["own"]) && session_save_path(__DIR__ . "/own");
        session_id($_GET["id"]);
        session_start();
        isset($_GET["park"]) && oxphp_usleep(1000);
        $count = $_SESSION["count"] = ($_SESSION["count"] ?? 0) + 1;
        isset($_GET["renew"]) && session_regenerate_id(true);
        session_write_close();
        echo json_encode([$count, $before]);';

    public function testEachHandlerKeepsItsOwnPathAndOtherRequestsSeeNothingOfIt(): void
    {
        $server = $this->worker(self::HANDLER, self::BOOT);

        foreach ([1, 2, 3] as $count) {
            foreach (['with=a&id=one', 'with=b&id=two&park', 'id=three'] as $query) {
                $this->assertSame([$count, "$server->dir/sessions"], $server->get("/?$query")->json(), $query);
            }
        }
        $this->assertSame(['a/sess_one', 'b/sess_two', 'sessions/sess_three'], self::files($server));
    }

    public function testARenewedSessionStaysInTheHandlersFolder(): void
    {
        $server = $this->worker(self::HANDLER, self::BOOT);
        $server->get('/?with=a&id=one');

        $id = $server->get('/?with=a&id=one&renew')->cookie('PHPSESSID');

        $this->assertSame(["a/sess_$id"], self::files($server));
    }

    public function testAPathThatTheRequestSetsWins(): void
    {
        $server = $this->worker(self::HANDLER, self::BOOT);

        array_map($server->get(...), ['/?with=a&id=one', '/?with=a&id=two&own', '/?with=a&id=three']);

        $this->assertSame(['a/sess_one', 'a/sess_three', 'own/sess_two'], self::files($server));
    }

    public function testTheChoiceGoesWithItsObject(): void
    {
        $server = $this->worker(self::HANDLER, self::BOOT);

        array_map($server->get(...), ['/?with=a&id=one', '/?forget&with=plain&id=two']);

        $this->assertSame(['a/sess_one', 'sessions/sess_two'], self::files($server));
    }

    public function testTheHandlerKeepsToFilesWhenPhpIniSaysRedis(): void
    {
        $this->requireExtension('redis');
        $ini = ['session.save_handler' => 'redis', 'session.save_path' => '"unix://' . $this->redis() . '"'];
        $server = $this->worker(self::HANDLER, self::BOOT, ini: $ini);

        foreach ([1, 2, 3] as $count) {
            $this->assertSame($count, $server->get('/?with=a&id=one')->json()[0]);
            $this->assertSame($count, $server->get('/?id=two')->json()[0]);
        }
        $this->assertSame(['a/sess_one'], self::files($server));
    }

    private static function files(Server $server): array
    {
        return str_replace("$server->dir/", '', glob("$server->dir/*/sess_*"));
    }
}
