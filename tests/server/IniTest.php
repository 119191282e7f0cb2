<?php

namespace Yoke\Tests;

final class IniTest extends ServerTestCase
{
    /** Runs `?do=` and parks if asked to, then answers with what `?show=` gives. */
    private const EVALUATE = '
        eval(($_GET["do"] ?? "") . ";");
        isset($_GET["gate"]) && gate($_GET["gate"], park: true);
        echo json_encode(eval("return " . ($_GET["show"] ?? "null") . ";"));';

    private static function target(string $do = '', string $show = 'null', ?string $gate = null): string
    {
        return '/?' . http_build_query(compact('do', 'show', 'gate'));
    }

    private static function ask(Server $server, string $show, string $do = ''): mixed
    {
        return $server->get(self::target($do, $show))->json();
    }

    private static function park(Server $server, string $do, string $show, string $gate = 'gate'): \Closure
    {
        $client = $server->begin(self::target($do, $show, $gate));
        $server->gate($gate)->waitForArrival();
        return function () use ($server, $client, $gate) {
            $server->gate($gate)->open();
            return $client->read()->json();
        };
    }

    public function testChangesGoBackToWhatTheBootstrapSet(): void
    {
        $server = $this->worker(
            self::EVALUATE,
            boot: 'ini_set("default_socket_timeout", 7); ignore_user_abort(true); error_reporting(E_ERROR);',
            after: 'note([ini_get("default_socket_timeout"), error_reporting()]);',
        );
        $show = '[ini_get("default_socket_timeout"), ignore_user_abort(), error_reporting(), ini_get("display_errors")]';
        $change = 'ini_set("default_socket_timeout", 5); ignore_user_abort(false); error_reporting(0); ini_set("display_errors", 1)';
        $baseline = ['7', 1, E_ERROR, '0'];

        $this->assertSame($baseline, self::ask($server, $show));
        $this->assertSame(['5', 0, 0, '1'], self::ask($server, $show, $change));
        $this->assertSame($baseline, self::ask($server, $show));
        $resume = self::park($server, $change, $show);
        $this->assertSame($baseline, self::ask($server, $show));
        $this->assertSame(['5', 0, 0, '1'], $resume());
        $this->assertSame('7', self::ask($server, 'ini_get("default_socket_timeout")', "$change; ini_restore('default_socket_timeout')"));
        $server->stop();
        $this->assertSame([['7', E_ERROR]], $server->notes());
    }

    public function testEverySettingThatAScriptCanChangeIsTheRequestsOwn(): void
    {
        $server = $this->worker(self::EVALUATE, boot: '
            function change_all(): void {
                $skipped = ["memory_limit", "memory_hard_limit_percent", "open_basedir", "zlib.output_compression", "error_log",
                    "fiber.stack_size", "opcache.jit_debug"];
                foreach (ini_get_all() as $name => ["access" => $access, "local_value" => $value]) {
                    $others = is_numeric($value) ? [$value == 1 ? "0" : $value + 1, "1"] : ["1", "UTF-8", "ASCII", "UTC", "php_serialize"];
                    foreach ($access & INI_USER && !in_array($name, $skipped) ? $others : [] as $other) {
                        if ($other != $value && @ini_set($name, $other) !== false) {
                            break;
                        }
                    }
                }
                $GLOBALS["changed"] = ini_get_all(null, false);
            }');
        $all = 'ini_get_all(null, false)';
        $baseline = self::ask($server, $all);

        $resume = self::park($server, 'error_reporting(0); change_all()', "[$all, \$GLOBALS['changed']]");
        $this->assertSame($baseline, self::ask($server, $all));
        [$resumed, $changed] = $resume();

        $this->assertSame($changed, $resumed);
        $this->assertGreaterThan(80, count(array_diff_assoc($changed, $baseline)));
        $this->assertSame($baseline, self::ask($server, $all));
    }

    public function testTheSilenceOperatorIsNotSharedAcrossAPark(): void
    {
        $server = $this->worker(self::EVALUATE, boot: 'error_reporting(E_ALL);');
        $baseline = self::ask($server, 'error_reporting()');
        $resume = self::park($server, '@gate(park: true)', 'error_reporting()');
        $this->assertSame($baseline, self::ask($server, 'error_reporting()'));
        $this->assertSame($baseline, $resume());
        $server->get(self::target('@(function () { exit; })()'));
        $this->assertSame($baseline, self::ask($server, 'error_reporting()'));
    }

    public function testMovingADeprecatedSettingRaisesNothing(): void
    {
        $server = $this->worker(self::EVALUATE, boot: 'error_reporting(E_ALL); set_error_handler(fn ($type, $text) => note($text));');
        $show = '[ini_get("auto_detect_line_endings"), ini_get("assert.warning")]';
        $resume = self::park($server, 'ini_set("auto_detect_line_endings", 1); ini_set("assert.warning", 0)', $show);
        $raised = $server->notes();
        $this->assertStringContainsString('auto_detect_line_endings is deprecated', $raised[0]);
        $this->assertSame(['0', '1'], self::ask($server, $show));
        $this->assertSame(['1', '0'], $resume());
        $this->assertSame($raised, $server->notes());
    }

    public function testMemoryLimitGoesBackWithTheLastRequestInFlight(): void
    {
        $server = $this->worker(self::EVALUATE, boot: 'ini_set("memory_limit", "32M");');
        $show = 'ini_get("memory_limit")';
        $resume = self::park($server, '', $show);
        $this->assertSame('64M', self::ask($server, $show, 'ini_set("memory_limit", "64M")'));
        $this->assertSame('64M', self::ask($server, $show));
        $this->assertSame('64M', $resume());
        $this->assertSame('32M', self::ask($server, $show));
    }

    public function testMemoryLimitIsBackAsAValueFirstAndAsALimitOnceThereIsRoom(): void
    {
        $this->requirePhpAllocator();
        $server = $this->worker(self::EVALUATE, env: ['WORKER_MAX_MEMORY_MIB' => 0], ini: ['memory_limit' => '16M']);
        self::ask($server, 'null', 'ini_set("memory_limit", "128M"); $GLOBALS["held"] = str_repeat("x", 24 << 20)');
        $this->assertSame(['16M', 24 << 20], self::ask($server, '[ini_get("memory_limit"), strlen($GLOBALS["held"])]'));
        self::ask($server, 'null', 'unset($GLOBALS["held"])');

        $server->expectLog('Allowed memory size of 16777216 bytes');
        $this->assertSame(500, $server->get(self::target('for ($all = []; count($all) < 40;) $all[] = random_bytes(1 << 20)'))->status);
    }

    public function testMaxExecutionTimeReadsAsTheCallers(): void
    {
        $server = $this->worker(self::EVALUATE, boot: 'set_time_limit(40);');
        $show = 'ini_get("max_execution_time")';
        $resume = self::park($server, 'set_time_limit(50)', $show);
        $this->assertSame('40', self::ask($server, $show));
        $this->assertSame('60', self::ask($server, $show, 'set_time_limit(60)'));
        $this->assertSame('50', $resume());
    }

    public function testAParkDoesNotUndoWhatFollowedASettingsHandler(): void
    {
        $this->requireExtension('mbstring');
        $server = $this->worker(self::EVALUATE);
        $show = '[ini_get("default_charset"), mb_internal_encoding(), date("e"), mb_regex_encoding()]';
        $baseline = self::ask($server, $show);
        $byIni = 'ini_set("default_charset", "EUC-JP"); ini_set("date.timezone", "Asia/Tokyo");';
        $first = self::park($server, $byIni, $show, 'first');
        $second = self::park($server, $byIni . 'mb_internal_encoding("SJIS"); date_default_timezone_set("Europe/Oslo"); mb_regex_encoding("SJIS")', $show, 'second');

        $this->assertSame($baseline, self::ask($server, $show));
        $this->assertSame(['EUC-JP', 'EUC-JP', 'Asia/Tokyo', 'EUC-JP'], $first());
        $this->assertSame(['EUC-JP', 'SJIS', 'Europe/Oslo', 'SJIS'], $second());
        $this->assertSame($baseline, self::ask($server, $show));
    }

    public function testOpenBasedirIsNotResolvedAgainAndDoesNotBindNeighbours(): void
    {
        $server = $this->worker(self::EVALUATE);
        $show = '@is_file("/etc/passwd")';
        $resume = self::park($server, 'ini_set("open_basedir", getcwd()); chdir("public")', "[$show, is_file('../worker.php')]");
        $this->assertTrue(self::ask($server, $show));
        $this->assertSame([false, true], $resume());
        $this->assertTrue(self::ask($server, $show));
    }

    public function testCompressionStartsOnceAndOnlyForItsRequest(): void
    {
        $this->requireExtension('zlib');
        $server = $this->worker(self::EVALUATE);
        $gzip = ['Accept-Encoding' => 'gzip'];
        $client = $server->begin(self::target('ini_set("zlib.output_compression", 1)', '"packed"', 'gate'), $gzip);
        $server->gate()->waitForArrival();
        $this->assertSame('[]', $server->get(self::target('', 'ob_list_handlers()'), $gzip)->body);
        $server->gate()->open();
        $this->assertSame('"packed"', gzdecode($client->read()->body));
        $this->assertSame('"plain"', $server->get(self::target('ini_set("zlib.output_compression", 1)', '"plain"'))->body);
    }

    public function testIncludePathAndErrorLogFollowTheirRequest(): void
    {
        $server = $this->worker(self::EVALUATE, files: ['a/name.php' => '<?php return "a";', 'b/name.php' => '<?php return "b";']);
        $use = fn ($name) => "set_include_path(getcwd() . '/$name'); ini_set('error_log', 'tmp/$name.log'); include 'name.php'";
        $show = '[include "name.php", error_log("line")]';
        $resume = self::park($server, $use('a'), $show);
        $this->assertSame(['b', true], self::ask($server, $show, $use('b')));
        $this->assertSame(['a', true], $resume());
        $this->assertSame([1, 1], array_map(fn ($name) => substr_count($server->folder->read("tmp/$name.log"), 'line'), ['a', 'b']));
    }

    public function testDefaultMimetypeFollowsItsRequest(): void
    {
        $server = $this->worker(self::EVALUATE);
        $client = $server->begin(self::target('ini_set("default_mimetype", "image/png")', gate: 'gate'));
        $server->gate()->waitForArrival();
        $this->assertStringStartsWith('text/html', $server->get()->header('Content-Type'));
        $server->gate()->open();
        $this->assertSame('image/png', $client->read()->header('Content-Type'));
    }

    public function testOpcacheComesBackAfterTheRequestThatTurnedItOff(): void
    {
        $this->requireExtension('Zend OPcache');
        $server = $this->worker(self::EVALUATE, files: ['later.php' => '<?php return 1;']);
        $show = '[ini_get("opcache.enable"), include "later.php", opcache_is_script_cached(realpath("later.php"))]';
        $this->assertSame(['0', 1, false], self::ask($server, $show, 'ini_set("opcache.enable", "0")'));
        $this->assertSame(['1', 1, true], self::ask($server, $show));
    }

    private const HOLDER = 'function hold(Closure $last) {
        $held = new class ($last) { function __construct(public $last) {} function __destruct() { ($this->last)(); } };
        @ini_set("assert.callback", "strlen");
        @assert_options(ASSERT_CALLBACK, function () use ($held) {});
    }';

    public function testADestructorRunByDroppingTheAssertCallbackMayChangeSettingsOrThrow(): void
    {
        $server = $this->worker(self::EVALUATE, boot: self::HOLDER . 'note("boot");');
        $resume = self::park($server, 'hold(fn () => note(ini_set("precision", 5) > 0))', '@assert_options(ASSERT_CALLBACK) instanceof Closure');
        $this->assertNull(self::ask($server, '@assert_options(ASSERT_CALLBACK)'));
        $this->assertTrue($resume());
        $this->assertSame('14', self::ask($server, 'ini_get("precision")'));

        $server->expectLog('Uncaught Exception: late');
        $this->assertSame(500, $server->get(self::target('hold(fn () => throw new Exception("late"))'))->status);
        $this->assertSame('', self::ask($server, 'ini_get("assert.callback")'));
        $this->assertSame(['boot', true], $server->notes());
    }

    public function testAFatalErrorWhileTheAssertCallbackIsDroppedRecyclesTheWorker(): void
    {
        $server = $this->worker(self::EVALUATE, boot: self::HOLDER);
        $server->expectLog('Cannot redeclare')->expectLog('while an ini setting was being put back');
        $this->assertSame(500, $server->get(self::target('hold(fn () => eval("function hold() {}"))'))->status);
        $server->waitForMetric('oxphp_worker_recycles_by_reason_total', 1, ['reason' => 'scheduled']);
        $this->assertNull(self::ask($server, '@assert_options(ASSERT_CALLBACK)'));
    }

    public function testAValueStaysWhileItsExtensionRefusesTheBaseline(): void
    {
        $this->requireExtension('session');
        // PHP takes any name at start-up, since the extension that provides it may come later.
        $server = $this->worker(self::EVALUATE, ini: ['session.serialize_handler' => 'absent']);
        $show = '[ini_get("session.serialize_handler"), ini_get("precision")]';
        $this->assertSame(['absent', '14'], self::ask($server, $show));
        $resume = self::park($server, 'ini_set("session.serialize_handler", "php"); ini_set("precision", 5)', $show);
        $this->assertSame(['php', '14'], self::ask($server, $show));
        $this->assertSame(['php', '5'], $resume());
        $this->assertSame(['php', '14'], self::ask($server, $show));
    }

    public function testAParkedRequestGoesOnWithoutAValueThatCannotBeGivenBackToIt(): void
    {
        $this->requireExtension('session');
        $server = $this->worker(self::EVALUATE, ini: ['session.serialize_handler' => 'absent']);
        $show = '[ini_get("session.serialize_handler"), ini_get("precision")]';
        $resume = self::park($server, 'ini_set("session.serialize_handler", "php"); ini_set("precision", 5)', $show);
        self::ask($server, 'null', 'ini_set("session.serialize_handler", "php_serialize")');
        $this->assertSame(['php_serialize', '5'], $resume());
    }

    public function testTheBootstrapsPharReadonlyIsNoFloor(): void
    {
        $this->requireExtension('phar');
        $server = $this->worker(self::EVALUATE, boot: 'ini_set("phar.readonly", 1);', ini: ['phar.readonly' => 0]);
        $this->assertTrue(self::ask($server, 'Phar::canWrite()', 'ini_set("phar.readonly", 0)'));
        $this->assertFalse(self::ask($server, 'Phar::canWrite()'));
    }
}
