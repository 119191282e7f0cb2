<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** A whole PHP request each time. DifferentialTest compares the answers with PHP-FPM's. */
final class ClassicTest extends ServerTestCase
{
    public function testTheApiSaysThatThisIsNoWorker(): void
    {
        $server = $this->site(<<<'PHP'
            $worker = OxPHP\Server\Worker::current();
            $worker->scheduleExit();
            try {
                $worker->serve(fn () => print 'served');
            } catch (OxPHP\Server\Exception\InvalidServeContextException) {
                $refused = true;
            }
            echo json_encode([
                'modes' => [oxphp_is_worker(), $worker::isWorkerMode(), oxphp_server_info()['worker_mode']],
                'loop' => [oxphp_worker(fn () => print 'served'), $refused],
                'exit' => [$worker->isExitScheduled(), $worker->exitReason(), $worker->maxMemoryBytes()],
                'same' => [$worker === $worker::current(), oxphp_server_info()['request_time'] === $_SERVER['REQUEST_TIME_FLOAT']],
                'count' => $worker->requestCount(),
                'id' => oxphp_request_id(),
                'header' => getallheaders()['X-Colour'],
            ]);
            PHP, env: ['WORKER_MAX_MEMORY_MIB' => 64])->expectLog('oxphp_worker() only available in worker mode', 'WARN', 2);

        foreach ([1, 2] as $count) {
            $response = $server->get('/', ['X-Colour' => 'red']);
            $this->assertSame([
                'modes' => [false, false, false],
                'loop' => [false, true],
                'exit' => [false, null, 0],
                'same' => [true, true],
                'count' => $count,
                'id' => $response->header('X-Request-ID'),
                'header' => 'red',
            ], $response->json());
        }
        $this->assertSame(0, $server->metric('oxphp_worker_mode_enabled'));
        $this->assertSame(2, $server->metric('oxphp_worker_requests_handled_total'));
    }

    public static function endings(): iterable
    {
        yield 'return' => ['', 200];
        yield 'exit' => ['exit;', 200];
        yield 'exception' => ['throw new Exception("on purpose");', 500];
        yield 'fatal error' => ['eval("function twice() {} function twice() {}");', 500];
        yield 'out of memory' => ['ini_set("memory_limit", "4M"); for ($all = [];;) $all[] = str_repeat("x", 1000);', 500];
    }

    /** @dataProvider endings */
    #[DataProvider('endings')]
    public function testNothingSurvivesARequest(string $ending, int $status): void
    {
        if (str_contains($ending, 'memory_limit')) {
            $this->requirePhpAllocator();
        }
        $server = $this->site(<<<PHP
            \$look = fn () => [
                getenv('COLOUR'), getenv('KEPT'), exec('echo \$COLOUR'), setlocale(LC_ALL, 0), umask(), getcwd(), exec('pwd'),
                (array) Yoke\\context(), ini_get('memory_limit'), ini_get('max_execution_time'), date_default_timezone_get(),
                defined('MARK'), function_exists('mark'), spl_object_id(OxPHP\\Server\\Worker::current()),
                OxPHP\\Server\\Worker::current()->startTime(),
            ];
            \$before = \$look();
            if (!isset(\$_GET['change'])) {
                exit(json_encode(\$before));
            }
            putenv('COLOUR=red'); putenv('KEPT'); setlocale(LC_ALL, 'C.UTF-8'); umask(0777); chdir('/');
            Yoke\\context()->user = 'ada'; set_time_limit(77); date_default_timezone_set('Asia/Tokyo');
            define('MARK', 1); eval('function mark() {}');
            note(count(array_filter(array_map(fn (\$a, \$b) => \$a !== \$b, \$before, \$look()))));
            $ending
            PHP, env: ['KEPT' => 'yes'])->allowLog('~on purpose|redeclare|Allowed memory~');
        $fresh = $server->get()->json();

        // More failures in a row than a worker survives in worker mode.
        for ($i = 0; $i < 4; $i++) {
            $this->assertSame($status, $server->get('/?change')->status);
        }

        $this->assertSame([12, 12, 12, 12], $server->notes());
        $this->assertSame($fresh, $server->get()->json());
        $this->assertSame([false, 'yes', "$server->dir/public", "$server->dir/public"], [$fresh[0], $fresh[1], $fresh[5], $fresh[6]]);
    }

    public function testAFatalErrorIsLoggedOnceAndEndsAsInPhp(): void
    {
        $server = $this->site(<<<'PHP'
            $object = new class { function __destruct() { echo 'destructed'; } };
            register_shutdown_function(function () { error_log('from shutdown'); echo error_get_last()['type']; });
            eval('class Twice {} class Twice {}');
            PHP)->expectLog('Twice', 'ERROR', 1)->expectLog('from shutdown', times: 1);

        $this->assertResponse(500, (string) E_COMPILE_ERROR, $server->get());
    }

    public function testTheTimeLimitEndsAnyKindOfWait(): void
    {
        $waits = [
            'loop' => 'for (;;);',
            'sleep' => 'sleep(60);',
            'own-sleep' => 'oxphp_sleep(60);',
            'socket' => '$pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0); fread($pair[0], 1);',
            'fiber' => '(new Fiber(function () { for (;;); }))->start();',
            'callback' => 'array_map(function () { try { for (;;); } finally { echo "finally"; } }, [1]);',
        ];
        $files = ['index.php' => 'echo "alive";', 'late.php' => 'set_time_limit(1); register_shutdown_function(function () { for (;;); });'];
        foreach ($waits as $name => $wait) {
            $files["$name.php"] = <<<PHP
                set_time_limit(1);
                \$object = new class { function __destruct() { echo 'destructed'; } };
                register_shutdown_function(fn () => print connection_status());
                $wait echo 'went on';
                PHP;
        }
        $server = $this->classic($files, ['PHP_WORKERS' => count($waits) + 1])
            ->expectLog('Request cancelled (timeout)', times: count($waits) + 1);

        $late = $server->begin('/late.php');
        foreach ($server->getAll(array_map(fn ($name) => "/$name.php", array_keys($waits))) as $response) {
            $this->assertResponse(504, (string) CONNECTION_TIMEOUT, $response);
        }
        $this->assertResponse(504, '', $late->read());
        $this->assertResponse(200, 'alive', $server->get());
        $this->assertSame([], $server->logs('recycl'));
    }

    public function testARequestThatTimesOutOnASessionLockWritesNothing(): void
    {
        $server = $this->classic([
            'hold.php' => 'session_id("s"); session_start(); gate(); session_abort();',
            'wait.php' => 'set_time_limit(1); register_shutdown_function(fn () => $_SESSION["by"] = "waiter"); session_id("s"); session_start();',
        ], ['PHP_WORKERS' => 2])->expectLog('Request cancelled (timeout)');
        $holder = $server->begin('/hold.php');
        $server->gate()->waitForArrival();

        $this->assertSame(504, $server->get('/wait.php')->status);

        $server->gate()->open();
        $this->assertSame(200, $holder->read()->status);
        $this->assertSame(0, filesize("$server->dir/sessions/sess_s"));
    }

    public function testASleepBlocksTheWorker(): void
    {
        $server = $this->site('note("begin"); oxphp_usleep(50_000); note("end");');

        $server->getAll(['/', '/']);

        $this->assertSame(['begin', 'end', 'begin', 'end'], $server->notes());
    }

    public function testWorkGoesOnAfterAnEarlyResponse(): void
    {
        $server = $this->site('echo "early"; fastcgi_finish_request(); gate(); echo "late"; note(strlen(file_get_contents("php://input")));');

        $this->assertResponse(200, 'early', $server->request('PUT', '/', [], str_repeat('x', 500_000)));

        $server->gate()->open();
        $this->assertSame([500_000], $server->waitForNotes());
    }

    public function testAStreamEndsWhenItsClientLeavesOrTheServerStops(): void
    {
        $server = $this->site(<<<'PHP'
            register_shutdown_function(fn () => note(connection_aborted()));
            header('Content-Type: text/event-stream');
            for (;; usleep(2000)) { echo "data: tick\n\n"; oxphp_stream_flush(); }
            PHP);
        $client = $server->begin();
        $client->readUntil('tick');
        $client->reset();
        $this->assertSame([1], $server->waitForNotes());

        $client = $server->begin();
        $client->readUntil('tick');
        $server->stop();
        $this->assertSame([1, 0], $server->notes());
    }

    public function testLargeBodiesPassInBothDirectionsReadOrNot(): void
    {
        $server = $this->site('ob_start(); echo isset($_GET["read"]) ? file_get_contents("php://input") : "unread";');
        $body = random_bytes(3_000_000);

        $this->assertResponse(200, 'unread', $server->request('PUT', '/', [], $body));
        $this->assertSame(md5($body), md5($server->request('PUT', '/?read', [], $body)->body));
    }

    public function testGetenvAndFilterKnowTheRequest(): void
    {
        $server = $this->site(<<<'PHP'
            putenv('REQUEST_METHOD=mine');
            echo json_encode([getenv('HTTP_X_A'), getenv('HTTP_PROXY'), getenv('REQUEST_METHOD'), filter_input(INPUT_SERVER, 'HTTP_X_A')]);
            PHP);

        $this->assertSame(['b', false, 'mine', 'b'], $server->get('/', ['X-A' => 'b', 'Proxy' => 'p'])->json());
        $this->assertSame([false, false, 'mine', null], $server->get()->json());
    }

    public function testSuperglobalsCanBeOff(): void
    {
        $server = $this->site('echo json_encode([$_GET, array_keys($_SERVER)]);', env: ['SUPERGLOBALS_ENABLED' => 'false'], ini: ['register_argc_argv' => 0]);

        $this->assertSame([[], ['REQUEST_TIME_FLOAT', 'REQUEST_TIME']], $server->get('/?a=1')->json());
    }

    public function testUserIniFilesApplyFromTheRootDown(): void
    {
        $show = 'echo implode(" ", array_map("ini_get", ["precision", "max_input_vars", "allow_url_fopen"])), " ", count($_GET);';
        $server = $this->classic([
            '../.user.ini' => 'max_input_vars = 7',
            '.user.ini' => "precision = 5\nallow_url_fopen = 0",
            'index.php' => $show,
            'a/.user.ini' => "precision = 6\nmax_input_vars = 1",
            'a/b/index.php' => $show,
        ], ini: ['user_ini.cache_ttl' => 0, 'allow_url_fopen' => 1])->expectLog('Input variables exceeded 1');

        $this->assertSame('6 1 1 1', $server->get('/a/b/index.php?x&y')->body);
        $this->assertSame('5 1000 1 2', $server->get('/index.php?x&y')->body);
        $server->folder->write('public/.user.ini', 'precision = 9');
        $this->assertSame('9 1000 1 0', $server->get('/index.php')->body);
    }

    public function testAUserIniSetsTheTimeLimit(): void
    {
        $server = $this->classic(['.user.ini' => "max_execution_time = 1\nmax_input_time = 1", 'index.php' => 'for (;;);'])
            ->expectLog('Request cancelled (timeout)');

        $this->assertSame(504, $server->get()->status);
    }

    public function testAWorkerIsReplacedAfterItsShareOfRequests(): void
    {
        $server = $this->site('echo OxPHP\Server\Worker::current()->requestCount();', env: ['WORKER_MAX_REQUESTS' => 2]);

        $this->assertSame(['1', '2', '1', '2', '1'], array_map(fn () => $server->get()->body, range(1, 5)));
    }

    public function testAForkedChildLeavesTheResponseAlone(): void
    {
        $this->requireExtension('pcntl');
        $this->requireForkedWorkers('a forked thread is not safe');
        $server = $this->site('if (pcntl_fork() === 0) exit(7); pcntl_wait($status); echo pcntl_wexitstatus($status);');

        $this->assertResponse(200, '7', $server->get());
        $this->assertResponse(200, '7', $server->get());
    }

    public function testAnOpcacheResetLeadsToAReloadAndSparesRunningCode(): void
    {
        $this->requireExtension('Zend OPcache');
        $server = $this->classic([
            'slow.php' => 'gate(); echo "whole";',
            'reset.php' => 'opcache_reset();',
            'index.php' => '$status = opcache_get_status(false); echo json_encode([$status["opcache_enabled"], $status["opcache_statistics"]["manual_restarts"]]);',
        ], ['PHP_WORKERS' => 2], ini: ['opcache.enable' => 1])->allowLog('OPcache');
        $before = $server->enginePids();
        $slow = $server->begin('/slow.php');
        $server->gate()->waitForArrival();

        $server->get('/reset.php');

        $this->waitUntil(fn () => $server->get()->json() === [true, 0], 'a working cache');
        $this->assertNotEmpty(array_diff($server->enginePids(), $before));
        $server->gate()->open();
        $this->assertResponse(200, 'whole', $slow->read());
    }

    public function testARestartThatOpcacheAsksForItselfLeadsToAReload(): void
    {
        $this->requireExtension('Zend OPcache');
        $server = $this->classic([
            'index.php' => 'echo "ok";',
            'fill.php' => <<<'PHP'
                for ($i = 0; $i < 100 && !opcache_get_status(false)['restart_pending']; $i++) {
                    file_put_contents('../big.php', '<?php return "' . str_repeat('x', 500_000) . $i . '";');
                    opcache_invalidate('../big.php', true);
                    require '../big.php';
                }
                echo json_encode(opcache_get_status(false)['restart_pending']);
                PHP,
        ], ini: ['opcache.enable' => 1, 'opcache.memory_consumption' => 16, 'opcache.interned_strings_buffer' => 0])->allowLog('OPcache');
        $before = $server->enginePids();

        $this->assertTrue($server->get('/fill.php')->json());

        $this->waitUntil(fn () => $server->get()->body === 'ok' && array_diff($server->enginePids(), $before), 'a new engine');
    }

    public function testWatchingNeedsNoEntryFile(): void
    {
        $server = $this->classic(['a.php' => 'echo "old";'], ini: ['opcache.validate_timestamps' => 0], args: ['--watch']);
        $this->assertSame('old', $server->get('/a.php')->body);

        $server->folder->write('public/a.php', '<?php echo "new";');

        $this->waitUntil(fn () => $server->get('/a.php')->body === 'new');
    }

    private function site(string $script, array $env = [], mixed ...$options): Server
    {
        return $this->classic(['index.php' => $script], $env, ...$options);
    }
}
