<?php

namespace Yoke\Tests;

/** What IsolationTest's probes cannot reach. */
final class StateTest extends ServerTestCase
{
    public function testChildProcessesGetTheirRequestsEnvironmentDirectoryAndUmask(): void
    {
        $server = $this->worker('
            if ($_GET) {
                putenv("OWN=own"); putenv("BOOT"); chdir("/usr"); umask(0077);
                gate(park: true);
            }
            $command = \'echo ${GIVEN-none} ${BOOT-none} ${OWN-none} $(pwd) $(umask)\';
            $child = proc_open(["sh", "-c", $command], [1 => ["pipe", "w"]], $pipes);
            echo shell_exec($command), stream_get_contents($pipes[1]);
            proc_close($child);', boot: 'putenv("BOOT=boot"); chdir("/etc"); umask(0027);', env: ['GIVEN' => 'given']);
        $parked = $server->begin('/?own');
        $server->gate()->waitForArrival();
        $baseline = str_repeat("given boot none /etc 0027\n", 2);
        $this->assertSame($baseline, $server->get()->body);
        $server->gate()->open();
        $this->assertSame(str_repeat("given none own /usr 0077\n", 2), $parked->read()->body);
        $this->assertSame($baseline, $server->get()->body);
    }

    public function testWorkersThatRunAtOnceShareNoLocaleEnvironmentUmaskOrDirectory(): void
    {
        $server = $this->worker('
            $n = (int) $_GET["n"];
            if ($n > 0) {
                setlocale([1 => LC_TIME, LC_NUMERIC, LC_MONETARY][$n], "C.utf8"); putenv("OWN=$n"); umask($n); chdir("d$n");
            }
            gate();
            for ($seen = [], $round = 0; $round < 20; $round++) {
                touch($file = "../tmp/$n.$round");
                $seen[] = json_encode([
                    array_map(fn ($category) => setlocale($category, "0"), [LC_TIME, LC_NUMERIC, LC_MONETARY]), getenv("OWN"),
                    fileperms($file) & 0777, basename(getcwd()), shell_exec(\'echo $OWN $(umask) $(basename $PWD)\'),
                ]);
            }
            echo implode(array_unique($seen));',
            boot: 'setlocale(LC_ALL, "C"); umask(0); $_SERVER;',
            env: ['PHP_WORKERS' => 3],
            files: ['d1/f' => '', 'd2/f' => '', 'd3/f' => ''],
        );
        $clients = array_map(fn ($n) => $server->begin("/?n=$n"), [1 => 1, 2, 3]);
        $server->gate()->waitForArrival(3)->open();
        foreach ($clients as $n => $client) {
            $locales = array_replace(['C', 'C', 'C'], [$n - 1 => 'C.utf8']);
            $this->assertSame([$locales, "$n", 0666 & ~$n, "d$n", "$n 000$n d$n\n"], $client->read()->json());
        }
    }

    public function testTheCharacterLocaleReachesStringFunctionsOfItsRequestOnly(): void
    {
        $server = $this->worker(
            'if ($_GET) { setlocale(LC_CTYPE, "C"); gate(park: true); } echo escapeshellarg("é"), setlocale(LC_CTYPE, "0");',
            boot: 'setlocale(LC_CTYPE, "C.utf8");',
        );
        $parked = $server->begin('/?own');
        $server->gate()->waitForArrival();
        $this->assertSame("'é'C.utf8", $server->get()->body);
        $server->gate()->open();
        $this->assertSame("''C", $parked->read()->body);
    }

    public function testASeedOrItsModeDoesNotMakeLaterRequestsPredictable(): void
    {
        $server = $this->worker('$_GET ? @mt_srand(1, 1) : print(mt_rand() . " " . mt_rand());', boot: 'mt_srand();');
        $numbers = [$server->get()->body];
        for ($round = 0; $round < 2; $round++) {
            $server->get('/?seed');
            $numbers[] = $server->get()->body;
        }
        $this->assertSame($numbers, array_unique($numbers));
    }

    public function testTheContextLastsUntilTheSessionIsWritten(): void
    {
        $server = $this->worker('
            Yoke\context()->name = "own";
            Yoke\context()->last = new class { function __destruct() { note("destructed"); echo "!"; } };
            (new Fiber(fn () => note("fiber " . Yoke\context()->name)))->start();
            register_shutdown_function(fn () => note("shutdown " . Yoke\context()->name));
            $yes = fn () => true;
            session_set_save_handler($yes, $yes, fn () => "", fn () => !note("write " . Yoke\context()->name), $yes, $yes);
            session_start();
            ob_start(fn () => Yoke\context()->name);', boot: 'Yoke\context()->name = "boot";', after: 'note(Yoke\context()->name);');
        $this->assertSame('own!', $server->get()->body);
        $server->stop();
        $this->assertSame(['fiber own', 'shutdown own', 'write own', 'destructed', 'boot'], $server->notes());
    }

    public function testTheContextKeysAWeakMapThatEmptiesItself(): void
    {
        $server = $this->worker('$map[Yoke\context()] = 1; echo count($map);', boot: '$map = new WeakMap();');
        $this->assertSame(['1', '1'], [$server->get()->body, $server->get()->body]);
    }

    public function testTheBootstrapsHandlersSurviveARequestThatRemovesThem(): void
    {
        $server = $this->worker(
            'if ($_GET) { restore_error_handler(); restore_exception_handler(); return; } trigger_error(""); throw new Error();',
            boot: 'set_error_handler(fn () => print "error "); set_exception_handler(fn () => print "exception");',
        );
        $server->get('/?remove');
        $this->assertSame(['error exception', 'error exception'], [$server->get()->body, $server->get()->body]);
    }

    public function testTheBootstrapsTickFunctionRunsInRequests(): void
    {
        $server = $this->worker('declare(ticks=1) { $a = 1; }', boot: 'register_tick_function(fn () => print "tick");');
        $this->assertStringStartsWith('tick', $server->get()->body);
    }

    public function testLibxmlsLoaderAndContextGoBackToTheBootstraps(): void
    {
        $this->requireExtension('simplexml');
        $server = $this->worker(
            'if (isset($_GET["context"])) { libxml_set_streams_context(stream_context_create(["name" => ["is" => "own"]])); }
            if (isset($_GET["loader"])) { libxml_set_external_entity_loader(fn () => "data:,<a>loaded</a>"); }
            echo simplexml_load_file("name://");',
            boot: 'class Name {
                public $context;
                private $isRead = false;
                function __call($name, $arguments) { return $name === "load" ? "name://" : $name !== "url_stat" && $name !== "stream_stat"; }
                function url_stat() { return []; }
                function stream_read() { return $this->isRead ? "" : "<a>" . stream_context_get_options($this->context)["name"]["is"] . "</a>"; }
                function stream_eof() { return $this->isRead = true; }
            }
            stream_wrapper_register("name", Name::class);
            libxml_set_streams_context(stream_context_create(["name" => ["is" => "boot"]]));
            libxml_set_external_entity_loader([new Name(), "load"]);',
        );
        $bodies = array_map(fn ($query) => $server->get("/?$query")->body, ['', 'context', '', 'loader', '', 'context', '']);
        $this->assertSame(['boot', 'own', 'boot', 'loaded', 'boot', 'own', 'boot'], $bodies);
    }

    public function testMbOutputHandlerGoesOnConvertingAfterANeighbourHasEnded(): void
    {
        $this->requireExtension('mbstring');
        $server = $this->worker('mb_http_output($_GET["to"]); ob_start("mb_output_handler", 1); echo "é"; isset($_GET["park"]) && gate(park: true); echo "é";');
        $parked = $server->begin('/?to=ISO-8859-1&park');
        $server->gate()->waitForArrival();
        $this->assertSame("\0\xe9\0\xe9", $server->get('/?to=UTF-16BE')->body);
        $server->gate()->open();
        $this->assertSame("\xe9\xe9", $parked->read()->body);
    }

    public function testTheStatCacheDoesNotOutliveItsRequest(): void
    {
        $server = $this->worker('echo filesize("file");', files: ['file' => 'a']);
        $this->assertSame('1', $server->get()->body);
        $server->folder->write('file', 'abc');
        $this->assertSame('3', $server->get()->body);
    }

    public function testAParkInsideAnOutputHandlerLeavesNeighboursTheirBuffers(): void
    {
        $server = $this->worker('ob_start(function ($text) { $text === "slow" && gate(park: true); return "[$text]"; }); echo $_GET["text"];');
        $parked = $server->begin('/?text=slow');
        $server->gate()->waitForArrival();
        $this->assertSame('[fast]', $server->get('/?text=fast')->body);
        $server->gate()->open();
        $this->assertSame('[slow]', $parked->read()->body);
    }
}
