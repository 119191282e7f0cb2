<?php

namespace Yoke\Tests;

final class SoftResetTest extends ServerTestCase
{
    private const UPLOAD_TYPE = ['Content-Type' => 'multipart/form-data; boundary=b'];
    private const UPLOAD = "--b\r\nContent-Disposition: form-data; name=file; filename=f\r\n\r\ncontent\r\n--b--\r\n";

    public function testNothingOfARequestReachesTheNext(): void
    {
        $server = $this->worker('
            echo json_encode([
                $_GET, $_POST, $_COOKIE, $_FILES, $_REQUEST, $_SERVER["HTTP_X_SECRET"] ?? null, $_SERVER["PHP_AUTH_PW"] ?? null,
                file_get_contents("php://input"), array_map("filter_input_array", [INPUT_GET, INPUT_POST, INPUT_COOKIE]),
                filter_input(INPUT_SERVER, "HTTP_X_SECRET"), error_get_last(), headers_list(), headers_sent(), ob_get_level(),
            ]);
            if ($_POST) {
                @trigger_error("last");
                register_shutdown_function("note", "shutdown");
                ob_start();
                $GLOBALS["alias"] = &$_COOKIE;
                unset($_GET);
                $_FILES = "no array";
            }');
        $clean = $server->get()->body;
        $dirty = $server->post('/?a=1', ['b' => 2], ['Cookie' => 'c=3', 'X-Secret' => 's', 'Authorization' => 'Basic dTpw'])->json();

        $this->assertSame([[['a' => '1'], ['b' => '2'], ['c' => '3']], 's'], [$dirty[8], $dirty[9]]);
        $this->assertSame('[[],[],[],[],[],null,null,"",[null,null,null],null,null,[],false,0]', $clean);
        $this->assertSame($clean, $server->get()->body);
        $this->assertSame(['shutdown'], $server->notes());
    }

    public function testStatusHeadersAndTheHeaderCallbackAreReset(): void
    {
        $server = $this->worker('if ($_GET) {
            header("HTTP/1.1 418 Tea");
            setcookie("a", "1");
            header_register_callback(fn () => header("X-Late: 1"));
        }', boot: 'header("X-Boot: 1"); http_response_code(404);');
        $first = $server->get('/?set');
        $second = $server->get();
        $this->assertSame([418, '1', '1'], [$first->status, $first->cookie('a'), $first->header('X-Late')]);
        $this->assertSame([200, 'OK', null, null, null], [$second->status, $second->reason, $second->cookie('a'), $second->header('X-Late'), $second->header('X-Boot')]);
    }

    public function testGlobalsStaticsResourcesAndAutoloadersPersist(): void
    {
        $server = $this->worker(
            'static $calls = 0;
            fwrite($file, "x");
            echo ++$calls, ++$GLOBALS["count"], ++Counter::$value, ftell($file), class_exists("Lazy$calls") ? "y" : "n";',
            boot: '$count = 0; $file = fopen("php://memory", "w"); class Counter { static $value = 0; }
            spl_autoload_register(fn ($class) => eval("class $class {}"));',
        );
        $this->assertSame(['1111y', '2222y'], [$server->get()->body, $server->get()->body]);
    }

    public function testTheBootstrapsShutdownFunctionRunsWhenTheWorkerEnds(): void
    {
        $server = $this->worker('register_shutdown_function("note", "request");', boot: 'register_shutdown_function("note", "worker");');
        $server->get();
        $server->get();
        $server->stop();
        $this->assertSame(['request', 'request', 'worker'], $server->notes());
    }

    public function testEnvBelongsToTheWorker(): void
    {
        $server = $this->worker(
            'include_once "later.php"; putenv("PUT=1");
            echo json_encode([$_ENV["GIVEN"], $_ENV["DOTENV"], $_ENV["count"] = ($_ENV["count"] ?? 0) + 1, isset($_ENV["PUT"]),
                filter_input(INPUT_ENV, "GIVEN"), filter_input(INPUT_ENV, "DOTENV"), $_SERVER["GIVEN"], getenv("GIVEN")]);',
            boot: '$_ENV["DOTENV"] = "boot";',
            env: ['GIVEN' => 'g'],
            ini: ['variables_order' => 'EGPCS'],
            files: ['later.php' => '<?php $_ENV["GIVEN"];'],
        );
        $this->assertSame(['g', 'boot', 1, false, 'g', null, 'g', 'g'], $server->get()->json());
        $this->assertSame(['g', 'boot', 2, false, 'g', null, 'g', 'g'], $server->get()->json());
    }

    public function testEnvIsRebuiltForEachRequestWithoutAutoGlobalsJit(): void
    {
        $server = $this->worker(
            '$before = $_ENV["own"] ?? null; $_ENV["own"] = $_GET["n"]; $_GET["n"] === "1" && gate(park: true);
            echo json_encode([$_ENV["GIVEN"], $before, $_ENV["own"], $_REQUEST["n"]]);',
            env: ['GIVEN' => 'g'],
            ini: ['variables_order' => 'EGPCS', 'auto_globals_jit' => 0],
        );
        $parked = $server->begin('/?n=1');
        $server->gate()->waitForArrival();
        $this->assertSame(['g', null, '2', '2'], $server->get('/?n=2')->json());
        $server->gate()->open();
        $this->assertSame(['g', null, '1', '1'], $parked->read()->json());
        $this->assertSame(['g', null, '3', '3'], $server->get('/?n=3')->json());
    }

    public function testRequestIsRightWhenALaterFileIsTheFirstToNameIt(): void
    {
        foreach (['compiled' => '', 'cached' => 'opcache_compile_file("later.php");', 'uncached' => 'ini_set("opcache.enable", 0);'] as $how => $boot) {
            $server = $this->worker(
                'isset($_GET["park"]) && gate(park: true); echo isset($_GET["n"]) ? include "later.php" : "";',
                boot: $boot,
                files: ['later.php' => '<?php return $_REQUEST["n"];'],
            );
            $server->get('/?other');
            $parked = $server->begin('/?n=1&park');
            $server->gate()->waitForArrival();
            $this->assertSame(['2', '3'], [$server->get('/?n=2')->body, $server->get('/?n=3')->body], $how);
            $server->gate()->open();
            $this->assertSame('1', $parked->read()->body, $how);
        }
    }

    public function testAnInputHandleThatOutlivesItsRequestReadsNothing(): void
    {
        $server = $this->worker('
            foreach ($handles as $old) {
                @rewind($old);
                echo "[", fread($old, 100), "]";
            }
            $handles[] = $input = fopen("php://input", "r");
            echo fread($input, 2), file_get_contents("php://input");', boot: '$handles = [];');
        $this->assertSame('fifirst', $server->post('/', 'first')->body);
        $this->assertSame('[]sesecond', $server->post('/', 'second')->body);
        $this->assertSame('[][]', $server->get()->body);
        $this->assertSame('[][][]fofourth', $server->post('/', 'fourth')->body);
    }

    public function testClosingEveryStreamDoesNotHurt(): void
    {
        $server = $this->worker('$before = get_resources("stream"); echo file_get_contents("php://input");
            array_map("fclose", array_filter(get_resources("stream"), fn ($s) => stream_get_meta_data($s)["stream_type"] === "TEMP"));');
        $this->assertSame(['one', 'two'], [$server->post('/', 'one')->body, $server->post('/', 'two')->body]);
    }

    public function testUploadsAreRemovedHoweverTheRequestEnds(): void
    {
        $server = $this->worker('note(file_get_contents($_FILES["file"]["tmp_name"])); eval($_GET["end"]);');
        $server->expectLog('Uncaught')->expectLog('Cannot redeclare');
        $endings = ['return;', 'throw new Error();', 'eval("function note() {}");', 'exit;', 'fastcgi_finish_request();', '$_FILES = [];'];
        foreach ($endings as $end) {
            $server->post('/?end=' . urlencode($end), self::UPLOAD, self::UPLOAD_TYPE);
            $this->waitUntil(fn () => !glob("$server->dir/tmp/*"), "the upload to go after $end");
        }
        $this->assertSame(array_fill(0, count($endings), 'content'), $server->notes());
    }

    public function testAnUploadIsOnlyItsOwnRequestsToMove(): void
    {
        $server = $this->worker('
            if ($_FILES) {
                $path = $_FILES["file"]["tmp_name"];
                gate(park: true);
            }
            echo json_encode([is_uploaded_file($path), move_uploaded_file($path, "moved")]);', boot: '$path = "";');
        $owner = $server->connect()->sendRequest('POST', '/', self::UPLOAD_TYPE, self::UPLOAD);
        $server->gate()->waitForArrival();
        $this->assertSame([false, false], $server->get()->json());
        $server->gate()->open();
        $this->assertSame([true, true], $owner->read()->json());
        $this->assertSame('content', $server->folder->read('moved'));
    }

    public function testAnOversizedFormBypassesTheBootstrapsErrorHandler(): void
    {
        $server = $this->worker(
            'echo count($_POST); try { hex2bin("odd"); } catch (ErrorException) { echo " handled"; }',
            boot: 'set_error_handler(fn () => throw new ErrorException());',
            ini: ['max_input_vars' => 2, 'post_max_size' => 100],
        );
        $server->expectLog('Input variables exceeded 2')->expectLog('exceeds the limit of 100 bytes');
        $this->assertMatchesRegularExpression('/^[23] handled$/', $server->post('/', ['a' => 1, 'b' => 1, 'c' => 1, 'd' => 1, 'e' => 1])->body);
        $this->assertSame('0 handled', $server->post('/', ['a' => str_repeat('x', 200)])->body);
    }

    public function testWhatIsLeftInASuperglobalIsDestructedInsideItsRequest(): void
    {
        $server = $this->worker('$_SERVER["left"] = new class { function __destruct() { echo "destructed"; } };');
        $this->assertSame('destructed', $server->get()->body);
    }

    public function testCyclesAreCollectedBetweenRequests(): void
    {
        $server = $this->worker(
            '$inside = true; $cycle = new Cycle(); $cycle->self = $cycle; echo count(Cycle::$freed); $inside = false;',
            boot: '$inside = false;
            class Cycle { static $freed = []; public $self; function __destruct() { self::$freed[] = $GLOBALS["inside"] && note("inside"); echo "lost"; } }',
        );
        $client = $server->connect();
        for ($sent = 0; ($body = $client->get()->body) === '0'; $sent++) {
            $this->assertLessThan(101, $sent);
        }
        $this->assertSame("$sent", $body);
        $this->assertSame([], $server->notes());
    }

    public function testMemoryStaysFlatWhileRequestsUseEveryKindOfState(): void
    {
        $server = $this->worker(
            'array_map(fn ($probe) => $probe[0](7), $probes);
            oxphp_usleep(1);
            Yoke\context()->late = new class { function __destruct() { register_shutdown_function("note", "never"); } };
            ob_end_clean(); ob_end_clean();
            gc_collect_cycles();
            echo memory_get_usage();',
            boot: 'require "probes.php"; $probes = inherited_probes() + fresh_probes(); unset($probes["event loop"]);
            array_map(fn ($probe) => $probe[0](0), inherited_probes()); $probes += response_probes();',
            files: ['probes.php' => file_get_contents(__DIR__ . '/fixtures/isolation/probes.php')],
        );
        $client = $server->connect();
        $usage = array_map(fn () => (int) $client->request('POST', '/?a=1', self::UPLOAD_TYPE + ['Cookie' => 'b=2'], self::UPLOAD)->body, range(0, 599));
        $this->skipUnless($usage[0] > 0 || getenv('USE_ZEND_ALLOC') !== '0', 'PHP counts no memory without its own allocator');
        $this->assertGreaterThan(0, $usage[0]);
        $this->assertLessThan(8 * 300, min(array_slice($usage, 500)) - min(array_slice($usage, 200, 100)));
        $this->assertSame([], $server->notes());
    }
}
