<?php

namespace Yoke\Tests;

/** The functions and classes that Yoke adds to PHP. */
final class ApiTest extends ServerTestCase
{
    private const SURVEY = <<<'PHP'
        use OxPHP\Server\Worker;
        function survey(): array {
            $worker = Worker::current();
            oxphp_sleep(seconds: 0.0001);
            oxphp_usleep(microseconds: 100);
            return [
                'constant' => [
                    PHP_SAPI, php_sapi_name(), extension_loaded('oxphp_sapi'), oxphp_is_worker(), Worker::isWorkerMode(),
                    oxphp_worker_id(), $worker->id(), oxphp_superglobals_enabled(), $worker->maxMemoryBytes(),
                    oxphp_is_streaming(), $worker === Worker::current(), Yoke\context() === Yoke\context(),
                    getallheaders() === apache_request_headers(), function_exists('oxphp_request_heartbeat'),
                ],
                'changing' => [
                    oxphp_request_id(), getallheaders(), $worker->requestCount(), $worker->isExitScheduled(), $worker->exitReason(),
                ],
                'info' => oxphp_server_info(),
                'started' => $worker->startTime(),
                'object' => spl_object_id($worker),
            ];
        }
        function respond(): array {
            return [oxphp_stream_start(), oxphp_stream_flush(), oxphp_finish_request(), fastcgi_finish_request(), headers_send(103)];
        }
        PHP;

    public function testEverythingAnswersInTheBootstrapInARequestAndAfterTheLoop(): void
    {
        $before = microtime(true);
        $server = $this->server('<?php require __DIR__ . "/helpers.php";' . self::SURVEY . '
            note([survey(), respond()]);
            $result = oxphp_worker(handler: function () {
                echo json_encode([survey(), $_SERVER["REQUEST_TIME_FLOAT"], func_get_args()]);
                if ($_GET) { Worker::current()->scheduleExit(); Worker::current()->scheduleExit(); }
            });
            file_put_contents(__DIR__ . "/after", json_encode([survey(), respond(), $result, oxphp_worker("time")], JSON_PRESERVE_ZERO_FRACTION));',
            env: ['WORKER_MAX_MEMORY_MIB' => 96],
        );
        [$boot, $bootResponse] = $server->notes()[0];
        [$request, $time, $arguments] = $server->get('/?exit', ['X-Request-ID' => 'my-id', 'x-some-thing' => 'é'])->json();
        $text = $this->waitUntil(fn () => @file_get_contents("$server->dir/after"));
        [$after, $afterResponse, $result, $again] = json_decode($text, true);

        $version = $boot['info']['version'];
        $this->assertStringContainsString($version, $this->yoke(['--version'])->stdout);
        foreach ([[$boot, 0.0], [$request, $time], [$after, 0.0]] as [$survey, $requestTime]) {
            $this->assertSame(
                ['yoke', 'yoke', true, true, true, 0, 0, true, 96 << 20, false, true, true, true, false],
                $survey['constant'],
            );
            $this->assertSame([
                'version' => $version,
                'worker_id' => 0,
                'request_time' => $requestTime,
                'worker_mode' => true,
                'document_root' => "$server->dir/public",
                'runtime_hooks' => [],
            ], $survey['info']);
            $this->assertSame([$boot['started'], $boot['object']], [$survey['started'], $survey['object']]);
        }
        $this->assertTrue($before < $boot['started'] && $boot['started'] < $time && $time < microtime(true));
        $this->assertSame(['', [], 0, false, null], $boot['changing']);
        $headers = ['Host' => 'localhost', 'X-Request-Id' => 'my-id', 'X-Some-Thing' => 'é'];
        $this->assertSame(['my-id', $headers, 1, false, null], $request['changing']);
        $this->assertSame(['', [], 1, true, 'scheduled'], $after['changing']);
        $this->assertSame(array_fill(0, 2, [false, false, false, false, 0]), [$bootResponse, $afterResponse]);
        $this->assertSame([[], true, true], [$arguments, $result, $again]);
    }

    public function testCountsAndMemoryAreLive(): void
    {
        $server = $this->worker('
            $worker = OxPHP\Server\Worker::current();
            $before = [$worker->memoryUsage(), $worker->rss()];
            $GLOBALS["ballast"] = str_repeat($_SERVER["REQUEST_METHOD"][0], 40 << 20);
            $agrees = $worker->memoryUsage() === memory_get_usage();
            echo json_encode([$worker->requestCount(), $agrees, $worker->rss() - $before[1] > 30 << 20, $worker->maxMemoryBytes()]);
            if ($_GET) { $worker->scheduleExit(); }');
        $this->assertSame([1, true, true, 0], $server->get()->json());
        $this->assertSame(2, $server->get('/?exit')->json()[0]);
        $this->assertSame(1, $server->get()->json()[0]);
    }

    public function testEachWorkerHasItsOwnIdAndEachRequestItsOwn(): void
    {
        $server = $this->worker('gate(); echo json_encode([oxphp_worker_id(), oxphp_request_id()]);', env: ['PHP_WORKERS' => 2]);
        $clients = [$server->begin(), $server->begin('/', ['X-Request-ID' => 'not valid!'])];
        $server->gate()->waitForArrival(2)->open();
        $responses = array_map(fn ($client) => $client->read(), $clients);
        $this->assertEqualsCanonicalizing([0, 1], array_map(fn ($response) => $response->json()[0], $responses));
        foreach ($responses as $response) {
            $this->assertMatchesRegularExpression('/^[0-9a-f]{20}$/', $response->json()[1]);
            $this->assertSame($response->header('X-Request-ID'), $response->json()[1]);
        }
    }

    public function testMisuseThrows(): void
    {
        $nested = 'OxPHP\Server\Exception\InvalidServeContextException: '
            . 'oxphp_worker() is already running on this thread (nested calls are not supported)';
        $cases = [
            'oxphp_worker("time")' => $nested,
            '$worker->serve(handler: "time")' => $nested,
            'oxphp_worker("missing")' => 'TypeError: oxphp_worker(): Argument #1 ($handler) must be a valid callback',
            'clone $worker' => 'Error: Cloning OxPHP\Server\Worker is not allowed',
            'new ($worker::class)' => 'Error: Call to private OxPHP\Server\Worker::__construct()',
            'serialize($worker)' => "Exception: Serialization of 'OxPHP\Server\Worker' is not allowed",
            '$worker->extra = 1' => 'Error: Cannot create dynamic property',
            'oxphp_sleep("soon")' => 'TypeError: oxphp_sleep(): Argument #1 ($seconds)',
            'oxphp_usleep(seconds: 1)' => 'Error: Unknown named parameter $seconds',
            'oxphp_request_id(1)' => 'ArgumentCountError: ',
            '[oxphp_sleep(-1), oxphp_sleep(NAN), oxphp_sleep(0), oxphp_usleep(PHP_INT_MIN)]' => 'nothing',
        ];
        $server = $this->worker('
            $worker = OxPHP\Server\Worker::current();
            try { eval("$_POST[code];"); echo "nothing"; } catch (Throwable $e) { echo $e::class, ": ", $e->getMessage(); }');
        foreach ($cases as $code => $expected) {
            $this->assertStringStartsWith($expected, $server->post('/', ['code' => $code])->body);
        }
    }

    public function testASleepLastsAtLeastItsTime(): void
    {
        $server = $this->worker('
            foreach ([fn () => oxphp_sleep(0.0205), fn () => oxphp_usleep(20500)] as $sleep) {
                $start = hrtime(true);
                $sleep();
                echo (int) (hrtime(true) - $start >= 20_500_000);
            }');
        $this->assertSame('11', $server->get()->body);
    }

    public function testEveryKindOfCallableServes(): void
    {
        $loops = [
            'invoke' => 'oxphp_worker(new App());',
            'method' => 'OxPHP\Server\Worker::current()->serve([new App(), "method"]);',
            'hidden' => '(new App())->run();',
            'magic' => 'oxphp_worker([new App(), "magic"]);',
            'static magic' => 'oxphp_worker("App::magic");',
            'magic closure' => 'oxphp_worker((new App())->{"magic closure"}(...));',
            'plain' => 'oxphp_worker("plain");',
            'fiber' => '(new Fiber(fn () => oxphp_worker(fn () => answer(Fiber::getCurrent() ? "?" : "fiber"))))->start();',
        ];
        $server = $this->server('<?php
            function answer($name) { oxphp_usleep(500); echo $name; $_GET && OxPHP\Server\Worker::current()->scheduleExit(); }
            function plain() { answer("plain"); }
            class App {
                function __invoke() { answer("invoke"); }
                function method() { answer("method"); }
                private function hidden() { answer("hidden"); }
                function run() { oxphp_worker([$this, "hidden"]); }
                function __call($name, $arguments) { answer($name); }
                static function __callStatic($name, $arguments) { answer("static $name"); }
            }
            $loops = ' . var_export(array_values($loops), true) . ';
            file_put_contents(__DIR__ . "/boots", ".", FILE_APPEND);
            eval($loops[(filesize(__DIR__ . "/boots") - 1) % count($loops)]);');
        foreach (array_keys($loops) as $name) {
            $this->assertSame([$name, $name, $name], array_column($server->getAll(['/', '/', '/']), 'body'));
            $this->assertSame($name, $server->get('/?exit')->body);
        }
    }

    public function testServerVariablesOfTheBootstrap(): void
    {
        $server = $this->worker('', boot: 'note($_SERVER);', env: ['APP_COLOUR' => 'red']);
        $variables = $server->notes()[0];
        $expected = [
            'APP_COLOUR' => 'red',
            'SCRIPT_FILENAME' => "$server->dir/worker.php",
            'DOCUMENT_ROOT' => "$server->dir/public",
            'SCRIPT_NAME' => '/',
            'PHP_SELF' => '/',
            'REQUEST_METHOD' => 'GET',
            'REQUEST_URI' => '/',
            'QUERY_STRING' => '',
            'SERVER_PROTOCOL' => 'HTTP/1.1',
            'SERVER_NAME' => 'localhost',
            'SERVER_PORT' => '80',
            'REMOTE_ADDR' => '127.0.0.1',
            'REMOTE_PORT' => '0',
            'GATEWAY_INTERFACE' => 'CGI/1.1',
        ];
        $this->assertEquals($expected, array_intersect_key($variables, $expected));
        $this->assertSame([], preg_grep('/^(HTTP|CONTENT_|REQUEST_SCHEME|DOCUMENT_URI)/', array_keys($variables)));
    }

    public function testWithSuperglobalsOffOnlyTheQueryAndServerAreLeftOut(): void
    {
        $server = $this->worker(
            'oxphp_usleep(1);
            echo json_encode([oxphp_superglobals_enabled(), $_GET, array_keys($_SERVER), $_POST, $_COOKIE, $_REQUEST,
                file_get_contents("php://input"), getallheaders()["Cookie"]]);',
            boot: 'note($_SERVER["REQUEST_URI"]);',
            env: ['SUPERGLOBALS_ENABLED' => 'false'],
            ini: ['register_argc_argv' => 0],
        );
        $keys = ['REQUEST_TIME', 'REQUEST_TIME_FLOAT'];
        foreach (['1', '2'] as $value) {
            $seen = $server->post('/?q=1', ['p' => $value], ['Cookie' => 'c=3'])->json();
            sort($seen[2]);
            $this->assertSame([false, [], $keys, ['p' => $value], ['c' => '3'], ['p' => $value], "p=$value", 'c=3'], $seen);
        }
        $this->assertSame(['/'], $server->notes());
    }

    public function testWithoutARootServerInfoNamesNone(): void
    {
        $server = $this->worker(
            'echo json_encode([oxphp_server_info()["document_root"], $_SERVER["DOCUMENT_ROOT"]]);',
            env: ['DOCUMENT_ROOT' => 'false', 'ENTRY_FILE' => '{dir}/worker.php'],
        );
        $this->assertSame([null, $server->dir], $server->get()->json());
    }

    public function testAForkedChildEndsWithItsRequestAndLeavesTheResponseAlone(): void
    {
        $this->requireExtension('pcntl');
        $server = $this->worker('
            if (!isset($_GET["child"])) { gate(park: true); note("neighbour"); exit("neighbour"); }
            echo "before ";
            if (($child = pcntl_fork()) === 0) {
                oxphp_usleep(5000);
                echo "child";
                flush();
                note([oxphp_finish_request(), oxphp_stream_flush()]);
                OxPHP\Server\Worker::current()->scheduleExit();
                return match ($_GET["child"]) {
                    "return" => null,
                    "exit" => exit(7),
                    "throw" => throw new Exception("in the child"),
                    "fatal" => eval("function note() {}"),
                };
            }
            pcntl_waitpid($child, $status);
            echo pcntl_wifexited($status) ? pcntl_wexitstatus($status) : "killed";', after: 'note("after");');
        $server->expectLog('in the child', times: 1)->expectLog('Cannot redeclare', times: 1);
        $neighbour = $server->begin();
        $server->gate()->waitForArrival();
        foreach (['exit' => 7, 'return' => 0, 'throw' => 255, 'fatal' => 255] as $how => $code) {
            $this->assertResponse(200, "before $code", $server->get("/?child=$how"));
        }
        $server->gate()->open();
        $this->assertResponse(200, 'neighbour', $neighbour->read());
        $this->assertSame([...array_fill(0, 4, [false, false]), 'neighbour'], $server->notes());
    }
}
