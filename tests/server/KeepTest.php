<?php

namespace Yoke\Tests;

final class KeepTest extends ServerTestCase
{
    public static function keepable(): array
    {
        $none = 'Core';
        return [
            ['timezone', $none, 'date_default_timezone_set("Asia/Tokyo")', 'date("e") === "Asia/Tokyo"'],
            ['locale', $none, 'setlocale(LC_TIME, "C.utf8")', 'setlocale(LC_TIME, "0") === "C.utf8"'],
            ['encoding', 'mbstring', 'mb_internal_encoding("SJIS") && mb_detect_order("SJIS")', 'mb_internal_encoding() === "SJIS" && mb_detect_order() === ["SJIS"]'],
            ['environment', $none, 'putenv("KEPT=1")', 'getenv("KEPT") === "1"'],
            ['directory', $none, 'chdir("/usr")', 'getcwd() === "/usr"'],
            ['umask', $none, 'umask(0123)', 'umask() === 0123'],
            ['seed', $none, 'mt_srand(1)', 'in_array(mt_rand(), [895547922, 2141438069])'],
            ['handlers', $none, 'set_error_handler("is_int")', '[set_error_handler(null), restore_error_handler()][0] === "is_int"'],
            ['libxml', 'libxml', 'libxml_use_internal_errors(true)', 'libxml_use_internal_errors()'],
            ['mysqli', 'mysqli', 'mysqli_report(0)', '(new mysqli_driver())->report_mode === 0'],
            ['assertion', $none, '@ini_set("assert.callback", "is_int")', '@assert_options(ASSERT_CALLBACK) === "is_int"'],
            ['ticks', $none, 'register_tick_function(fn () => $GLOBALS["t"] = true)', 'eval(\'declare(ticks=1); $GLOBALS["t"] = false; return $GLOBALS["t"];\')'],
            ['precision', $none, 'ini_set("precision", 3)', '(string) (1 / 3) === "0.333"'],
            ['error_reporting', $none, 'error_reporting(E_ERROR)', 'error_reporting() === E_ERROR'],
            ['memory_limit', $none, 'ini_set("memory_limit", "99M")', 'ini_get("memory_limit") === "99M"'],
            ['default_charset', 'mbstring', 'ini_set("default_charset", "KOI8-R")', 'mb_internal_encoding() === "KOI8-R"'],
            ['assert.callback', $none, '@assert_options(ASSERT_CALLBACK, "is_int")', '@assert_options(ASSERT_CALLBACK) === "is_int"'],
            ['session.*', 'session', 'session_set_save_handler(new SessionHandler())', 'session_module_name() . ini_get("session.save_handler") === "useruser"'],
            ['session.*', 'session', 'session_save_path("/usr") . session_name("kept")', 'session_save_path() . session_name() === "/usrkept"'],
        ];
    }

    /** @dataProvider keepable */
    #[\PHPUnit\Framework\Attributes\DataProvider('keepable')]
    public function testOnlyWhatIsNamedStaysWithTheWorker(string $name, string $extension, string $set, string $isSet): void
    {
        $this->requireExtension($extension);
        $handler = "if (isset(\$_GET['set'])) { $set; oxphp_usleep(1); } else { echo json_encode($isSet); }";
        foreach ([$name => true, 'user_agent' => false] as $keep => $stays) {
            $server = $this->worker($handler, env: ['WORKER_KEEP' => $keep]);
            $server->get('/?set');
            $this->assertSame([$stays, $stays], [$server->get()->json(), $server->get()->json()], "WORKER_KEEP=$keep");
        }
    }

    public function testAKeptSettingCanBeChangedAgainAndAgain(): void
    {
        $server = $this->worker('echo ini_set("user_agent", "agent $_GET[n]");', boot: 'ini_set("user_agent", "boot");', env: ['WORKER_KEEP' => 'user_agent']);
        $this->assertSame(['boot', 'agent 1', 'agent 2'], array_map(fn ($n) => $server->get("/?n=$n")->body, [1, 2, 3]));
    }

    public function testCaseAndSpacesDoNotMatter(): void
    {
        $server = $this->worker(
            'echo date("e"), ini_set("precision", 3); date_default_timezone_set("Asia/Tokyo");',
            env: ['WORKER_KEEP' => " TimeZone , PRECISION,\r\n"],
        );
        $server->get();
        $this->assertSame('Asia/Tokyo3', $server->get()->body);
    }

    public function testANameThatCannotBeKeptStopsStartUp(): void
    {
        foreach (['timzone', 'superglobals', 'sesion.*', '*'] as $name) {
            $result = $this->runToExit(env: ['WORKER_KEEP' => "locale,$name"]);
            $this->assertNotSame(0, $result->exitCode);
            $message = stripslashes($result->stdout . $result->stderr);
            $this->assertStringContainsString("WORKER_KEEP names \"$name\"", $message);
            $this->assertStringContainsString('timezone, encoding', $message);
        }
    }
}
