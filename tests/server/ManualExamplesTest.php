<?php

namespace Yoke\Tests;

/** Runs the manual's examples as they stand on the page, and checks what the page says of them. */
final class ManualExamplesTest extends ServerTestCase
{
    private const ANY_PORT = [':8080' => '127.0.0.1:0'];
    private const APP = '<?php require __DIR__ . "/../helpers.php";
        class App {
            function __construct() { note("boot"); }
            function greet($name) { return "Hello, $name"; }
            function close() { note("close"); }
        }';

    public static function tearDownAfterClass(): void
    {
        Databases::stopAll();
    }

    public function testTheFirstScriptBootsOnceInEachWorker(): void
    {
        $server = $this->greeter(Manual::example('README.md', 'new App()'), Manual::example('README.md', 'serve worker.php'));
        $server->stop();
        $this->assertSame(['boot' => 4], array_count_values($server->notes()));
    }

    public function testAWorkerScriptHasThreeParts(): void
    {
        $server = $this->greeter(Manual::example('docs/worker-script.md', 'new App()'), Manual::example('docs/worker-script.md', 'yoke serve'));
        $this->assertStringStartsWith('text/plain', $server->get()->header('Content-Type'));
        $server->stop();
        $this->assertSame(['boot' => 4, 'close' => 4], array_count_values($server->notes()));
    }

    public function testTheSymfonyLoopAsksForAFreshWorkerAfterAnExit(): void
    {
        $this->requireExtension('ctype', 'dom', 'mbstring', 'posix', 'tokenizer');
        $files = Folder::filesOf(Build::checkout() . '/examples/symfony');
        $files['src/Kernel.php'] = preg_replace(
            '/function hello\(.*\s+\{/',
            '$0 header("X-Count: " . \OxPHP\Server\Worker::current()->requestCount()); isset($_GET["exit"]) && exit;',
            $files['src/Kernel.php'],
        );
        $files['worker.php'] = '<?php use App\Kernel, Symfony\Component\HttpFoundation\Request; require "autoload.php";'
            . Manual::example('docs/worker-script.md', 'new Kernel')->text;
        $server = $this->server('', ini: ['include_path' => '/usr/share/php'], files: $files);

        $this->assertResponse(200, '{"hello":"Ada"}', $server->get('/api/hello?name=Ada'));
        $this->assertSame(['2', '3', '1'], array_map(fn ($query) => $server->get("/api/hello$query")->header('X-Count'), ['', '?exit', '']));
    }

    public function testFlagsAndVariablesDoTheSame(): void
    {
        $settings = [];
        foreach ([Manual::example('docs/settings.md', 'yoke serve'), Manual::example('docs/settings.md', 'ENTRY_FILE=')] as $command) {
            $server = $this->worker('echo "served";', ...$command->with(self::ANY_PORT)->options());
            $this->assertResponse(200, 'served', $server->get());
            $settings[] = str_replace([$server->dir, '/public/..', $server->address], '', $server->internal('/config')->body);
        }
        $this->assertSame(...$settings);
    }

    public function testTheVersionNamesPhpAndTheWorkerModel(): void
    {
        $output = $this->yoke(Manual::example('docs/php-versions.md', 'yoke --version')->args())->stdout;
        $this->assertStringContainsString("PHP {$this->enginePhp()->version}, workers as ", $output);
    }

    public function testTheThreeRoutingsOfClassicMode(): void
    {
        $answers = function (Example $command, string $root) {
            $files = ["$root/index.php" => '<?php echo "front";', "$root/other.php" => '<?php echo "other";', "$root/index.html" => 'page'];
            $server = $this->server('', ...$command->options(), files: $files);
            return [$server->get('/other.php')->body, $server->get('/a/route')->body];
        };
        $this->assertSame(['other', 'front'], $answers(Manual::example('docs/classic-mode.md', 'wordpress')->with(['/srv' => '{dir}']), 'wordpress'));
        $this->assertSame(['front', 'front'], $answers(Manual::example('docs/classic-mode.md', 'index.php'), 'public'));
        $this->assertSame(['other', 'page'], $answers(Manual::example('docs/classic-mode.md', 'index.html'), 'dist'));
    }

    public function testAnApplicationFromFpmRunsUnchanged(): void
    {
        $server = $this->server(
            '',
            ...Manual::example('docs/from-fpm.md', '--entry index.php')->with(self::ANY_PORT)->options(),
            files: ['public/index.php' => '<?php function declared() {} echo ini_get("memory_limit"), " ", ++$count;'],
            ini: ['error_reporting' => E_ERROR],
        );
        $this->assertSame(array_fill(0, 6, '256M 1'), array_map(fn ($n) => $server->get("/route/$n")->body, range(1, 6)));
        $this->assertSame(5, $server->metric('oxphp_workers_current'));
    }

    public function testTheCheckNamesWhatIsRefusedOrIgnored(): void
    {
        foreach ([Manual::example('docs/differences.md', '--check'), Manual::example('docs/troubleshooting.md', '--check')] as $command) {
            $env = ['DOCUMENT_ROOT' => (new Folder())->path, 'RATE_LIMIT' => 5, 'ERROR_PAGES_DIR' => 'errors', 'PHP_WORKERS' => 'many'];
            $result = $this->yoke($command->args(), $env);
            $this->assertSame(1, $result->exitCode);
            foreach (['- RATE_LIMIT is set', '- PHP_WORKERS is "many"', '! ERROR_PAGES_DIR is ignored'] as $line) {
                $this->assertStringContainsString($line, $result->output());
            }
        }
    }

    public function testStatusAndTheLogLookAsShown(): void
    {
        $server = $this->worker('gate();');
        $pending = $server->begin('/cart');
        $server->gate()->waitForArrival();
        $page = Manual::pages()['docs/monitoring.md'];
        $shape = fn ($text) => preg_replace(['/\S*\d\S*/', '/ +/'], ['N', ' '], $text);
        foreach ([Manual::example('docs/monitoring.md', 'yoke status'), Manual::example('docs/troubleshooting.md', 'yoke status')] as $command) {
            $this->assertStringContainsString($shape($server->command(...$command->args())->stdout), $shape($page));
        }

        preg_match('/^\{.*Server listening.*/m', $page, $shown);
        $blank = fn ($line) => preg_replace('/\d[\d.]*/', 'N', $line);
        $this->assertSame($blank($shown[0]), $blank($server->waitForLog('~^Server listening~')->raw));
    }

    public function testAReloadReturnsOnceTheNewCodeServesOrHasFailed(): void
    {
        $reload = Manual::example('docs/pool.md', 'yoke reload')->args();
        $server = $this->worker('echo "old";');
        $server->folder->write('worker.php', Script::worker('echo "new";'));
        $this->assertSame([0, 'new'], [$server->command(...$reload)->exitCode, $server->get()->body]);

        $server->allowLog('no database')->folder->write('worker.php', '<?php throw new Exception("no database");');
        $result = $server->command(...$reload);
        $this->assertSame([1, 'new'], [$result->exitCode, $server->get()->body]);
        $this->assertStringContainsString('no database', $result->stderr);
    }

    public function testWatchingPicksUpAnEdit(): void
    {
        $server = $this->worker('echo "old";', ...Manual::example('docs/development.md', '--watch')->with([':8080' => ':0'])->options());
        $this->assertResponse(200, 'old', $server->get());
        $server->folder->write('worker.php', Script::worker('echo "new";'));
        $this->waitUntil(fn () => $server->get()->body === 'new');
    }

    public function testFreshWorkersShowAnEditToTheBootstrapOneRequestLate(): void
    {
        $handler = Manual::example('docs/development.md', 'scheduleExit')->text . 'echo $booted, " ", require "name.php", " ", ++$count;';
        $boot = '$count = 0; $booted = require "name.php"; note("boot");';
        $files = ['name.php' => '<?php return "old";'];
        $server = $this->worker($handler, $boot, ...Manual::example('docs/development.md', 'FRESH_WORKERS=1')->options(), files: $files);
        $this->assertResponse(200, 'old old 1', $server->get());
        $server->waitForNotes(2);
        touch($server->folder->write('name.php', '<?php return "new";'), time() - 100);
        $this->assertSame(['old new 1', 'new new 1'], [$server->get()->body, $server->get()->body]);

        $warm = $this->worker($handler, $boot, files: $files);
        $this->assertSame(['old old 1', 'old old 2'], [$warm->get()->body, $warm->get()->body]);
    }

    public function testTheProductionSettingsReplaceALeakingWorkerAndLogOnlyErrors(): void
    {
        $this->requirePhpAllocator();
        $server = $this->worker(
            '$kept[] = str_repeat("x", 25 << 20); $_GET && http_response_code(404); echo count($kept);',
            '$kept = [];',
            ...Manual::example('docs/best-practice.md', 'WORKER_MAX_MEMORY_MIB')->with([':9090' => ':0'])->options(),
            ini: ['memory_limit' => '128M'],
        );
        $this->assertSame(['1', '2', '3', '4', '1'], array_map(fn ($target) => $server->get($target)->body, ['/', '/', '/', '/', '/?missing']));
        $server->waitForMetric('oxphp_worker_recycles_by_reason_total', 1, ['reason' => 'max_memory']);
        $this->assertSame([404], array_map(fn ($line) => $line->fields['status'], $server->stop()->logs('request completed')));
    }

    public function testAPoolReplacesAConnectionThatTheDatabaseClosed(): void
    {
        [$database, $source] = $this->database();
        $server = $this->server('<?php ' . Manual::example('docs/best-practice.md', 'DATABASE_DSN')->text, env: ['DATABASE_DSN' => "$source;user=idle"]);
        $this->assertResponse(200, '2', $server->allowDescriptors(1)->get());
        $connection = fn () => $database->query('SELECT id FROM information_schema.processlist WHERE user = "idle"')->fetchColumn();
        $database->exec('KILL ' . $connection());
        $this->waitUntil(fn () => $connection() === false, 'the connection to close');
        // The pool does not look again at one that was in use within the last millisecond.
        usleep(5000);
        $this->assertResponse(200, '2', $server->get());
    }

    public function testUnderHooksOneWorkerWaitsForSeveralQueries(): void
    {
        [$database, $source] = $this->database();
        $database->exec('CREATE TABLE orders (id INT); INSERT INTO orders VALUES (1), (2); LOCK TABLES orders WRITE');
        $script = Manual::example('docs/hooks.md', 'FROM orders')->with(['mysql:host=db;dbname=shop' => $source]);
        $server = $this->server("<?php $script->text", ...Manual::example('docs/hooks.md', '--runtime-hooks all')->options(['DB_PASSWORD' => 'secret']));
        $clients = array_map($server->allowDescriptors(3)->begin(...), ['/', '/', '/']);
        $waiting = 'SELECT COUNT(*) FROM information_schema.processlist WHERE user = "shop" AND info LIKE "%orders"';
        $this->waitUntil(fn () => $database->query($waiting)->fetchColumn() === 3, 'three queries to wait');
        $database->exec('UNLOCK TABLES');
        $this->assertSame(['2', '2', '2'], array_map(fn ($client) => $client->read()->body, $clients));
    }

    public function testAShutdownFunctionCanTellATimeout(): void
    {
        $server = $this->worker(Manual::example('docs/deadlines.md', 'CONNECTION_TIMEOUT')->text . 'if ($_GET) { set_time_limit(1); sleep(60); }');
        $server->expectLog('Request cancelled (timeout)')->expectLog('~^(PHP: )?Maximum execution time of 1 second exceeded~', times: 1);
        $this->assertSame([200, 504], [$server->get()->status, $server->get('/?slow')->status]);
    }

    public function testTheContextAndWhatItKeysEndWithTheRequest(): void
    {
        $server = $this->worker(
            '$user = $_GET["user"];' . Manual::example('docs/state.md', 'WeakMap')->text
                . '$user === "Ada" && gate(park: true); echo Yoke\context()->user, " ", count($connections);',
            '$connections = new WeakMap(); function connect() { return new stdClass(); }',
        );
        $parked = $server->begin('/?user=Ada');
        $server->gate()->waitForArrival();
        $this->assertResponse(200, 'Bob 2', $server->get('/?user=Bob'));
        $server->gate()->open();
        $this->assertResponse(200, 'Ada 1', $parked->read());
    }

    public function testWhatAFirstRequestSetsCanBeKept(): void
    {
        $this->requireExtension('mbstring', 'session');
        $handler = 'if ($_GET) {
                date_default_timezone_set("Asia/Tokyo"); setlocale(LC_TIME, "C.UTF-8"); mb_internal_encoding("SJIS");
                set_exception_handler("note"); session_name("kept");
                session_set_save_handler(new class extends SessionHandler { function read($id): string { return "from|s:4:\"kept\";"; } }, false);
            }
            session_start();
            echo json_encode([date("e"), setlocale(LC_TIME, 0), mb_internal_encoding(), set_exception_handler("note"), session_name(), $_SESSION]);';
        $second = function (Example $setting) use ($handler) {
            $server = $this->worker($handler, ...$setting->options(), ini: ['date.timezone' => 'UTC']);
            $server->get('/?first');
            return $server->get()->json();
        };
        $this->assertSame(['Asia/Tokyo', 'C.UTF-8', 'SJIS', 'note', 'kept', ['from' => 'kept']], $second(Manual::example('docs/state.md', 'WORKER_KEEP=')));
        $this->assertSame(['UTC', 'C', 'UTF-8', null, 'kept', ['from' => 'kept']], $second(Manual::example('docs/sessions.md', 'WORKER_KEEP=')));
    }

    public function testEventStreamsShareAWorkerAndEndAtShutdown(): void
    {
        $server = $this->worker(
            'session_id("one"); session_start();' . Manual::example('docs/streams.md', 'text/event-stream')->text,
            '$count = 0; function latest() { return ["n" => ++$GLOBALS["count"]]; }',
        )->allowLog('Request cancelled (shutdown)');
        $first = $server->begin();
        $this->assertSame("data: {\"n\":1}\n\n", $first->readUntil("\n\n"));
        $second = $server->begin();
        $this->assertMatchesRegularExpression('/^data: \{"n":\d+\}\n\n$/D', $second->readUntil("\n\n"));
        $server->stop();
        $this->assertSame([200, 200], [$first->read()->status, $second->read()->status]);
    }

    public function testWorkGoesOnAfterTheResponse(): void
    {
        $server = $this->worker(Manual::example('docs/streams.md', 'fastcgi_finish_request')->text, 'function send_the_mail() { gate(); note("sent"); }');
        $this->assertResponse(200, 'Accepted', $server->get());
        $server->gate()->open();
        $this->assertSame(['sent'], $server->waitForNotes());
    }

    public function testEarlyHintsComeFirstAndTheirHeadersStay(): void
    {
        $response = $this->worker(Manual::example('docs/streams.md', 'headers_send')->text)->get();
        $link = '</app.css>; rel=preload; as=style';
        $this->assertSame([[103, $link], [200, $link]], array_map(fn ($each) => [$each->status, $each->header('Link')], [...$response->interim, $response]));
    }

    public function testTasksHashFiles(): void
    {
        $server = $this->worker(
            '$files = [__DIR__ . "/a", __DIR__ . "/b"];' . Manual::example('docs/tasks.md', 'hash_file')->with(['5.0' => '60.0'])->text
                . 'echo json_encode(array_values($hashes));',
            env: ['ASYNC_WORKERS' => 2],
            files: ['a' => 'first', 'b' => 'second'],
        )->allowTaskDescriptors(3);
        $this->assertSame([hash('sha256', 'first'), hash('sha256', 'second')], $server->get()->json());
    }

    public function testABootstrapGivesTasksTheApplicationsClasses(): void
    {
        $server = $this->worker(
            'echo oxphp_async_await(oxphp_async(fn (Suit $suit) => $suit, Suit::Hearts))->name;',
            'require "vendor/autoload.php";',
            ...Manual::example('docs/tasks.md', 'ASYNC_BOOTSTRAP')->options(['ASYNC_WORKERS' => 1]),
            files: ['vendor/autoload.php' => '<?php enum Suit { case Hearts; }'],
        )->allowTaskDescriptors(2);
        $this->assertResponse(200, 'Hearts', $server->get());
    }

    public function testOnlyTheListedProxiesArePassedOver(): void
    {
        $setting = Manual::example('docs/proxies.md', 'TRUSTED_PROXIES=');
        $client = fn ($server, $chain) => $server->get('/', ['X-Forwarded-For' => $chain])->body;
        $this->assertSame('127.0.0.1', $client($this->worker('echo $_SERVER["REMOTE_ADDR"];', ...$setting->options()), '192.0.2.1'));

        $server = $this->worker('echo $_SERVER["REMOTE_ADDR"];', ...$setting->with(['=' => '=127.0.0.1,'])->options());
        $this->assertSame('192.0.2.1', $client($server, '192.0.2.1, 2001:db8::7, 10.0.4.9'));
        $this->assertSame('10.0.5.9', $client($server, '192.0.2.1, 10.0.5.9'));
    }

    public function testLaravelsStorageLinkIsServed(): void
    {
        $server = $this->worker('', ...Manual::example('docs/static-files.md', 'SYMLINK_ALLOW_PATHS')->options(), files: ['storage/app/public/a.txt' => 'stored']);
        symlink("$server->dir/storage/app/public", "$server->dir/public/storage");
        $this->assertResponse(200, 'stored', $server->get('/storage/a.txt'));
    }

    public function testTlsWithAListenerThatRedirects(): void
    {
        $certificate = new Certificate();
        $command = Manual::example('docs/tls.md', '--tls-cert')->with([
            ':443' => '127.0.0.1:0',
            ':80' => 'unix:{dir}/plain.sock',
            '/etc/letsencrypt/live/example.com/fullchain.pem' => 'cert.pem',
            '/etc/letsencrypt/live/example.com/privkey.pem' => 'key.pem',
        ]);
        $server = $this->worker('echo $_SERVER["HTTPS"];', ...$command->options(), folder: $certificate->install(new Folder()))->allowLog('can read');
        $this->assertResponse(200, 'on', $certificate->connect($server)->get());
        $redirect = $server->connect("unix:$server->dir/plain.sock")->get('/page');
        $this->assertSame(301, $redirect->status);
        $this->assertMatchesRegularExpression('~^https://localhost(:\d+)?/page$~', $redirect->header('Location'));
    }

    private function greeter(Example $script, Example $command): Server
    {
        $server = $this->server($script->text, ...$command->with(self::ANY_PORT)->options(), files: ['vendor/autoload.php' => self::APP]);
        $this->assertResponse(200, 'Hello, world', $server->get());
        $this->assertResponse(200, 'Hello, Ada', $server->get('/?name=Ada'));
        return $server;
    }

    /** @return array{\PDO, string} the test's own connection to MariaDB, and its data source name */
    private function database(): array
    {
        $this->requireExtension('pdo_mysql');
        $source = 'mysql:host=' . Databases::HOST . ';port=' . Databases::address('mariadb') . ';dbname=test';
        return [new \PDO($source, 'test'), $source];
    }
}
