<?php

namespace Yoke\Tests;

require_once __DIR__ . '/Visitor.php';

/**
 * Drives each application in apps/ through the same routes, on one worker unless a test says otherwise.
 *
 *     /json, /page    greet ?name, with no session
 *     /login          a form with a CSRF token, and its target
 *     /me             the user, the draft in the session, and the flash message
 *     /draft          POST: checks the token, keeps `text` in the session and flashes a message
 *     /notes          the user's notes, through the ORM; ?add adds one
 *     /abandon        adds a note in a transaction that it leaves open, and answers 403
 *     /end/HOW        loads the user and calls end_badly() in prepend.php
 *     /park           loads the user, parks at the gate, and names the user
 *     /stream, /after wait at the gate between two pieces, and after the response
 *     /upload, /log, /facts
 */
abstract class FrameworkCase extends ServerTestCase
{
    protected const NAME = '';
    /** What follows `yoke serve`. */
    protected const ARGUMENTS = [];
    protected const DEBUG = ['APP_DEBUG' => 'true'];
    /** The file with the /json route. */
    protected const JSON_ROUTE = '';

    protected static string $application;
    private static \PDO $database;

    public static function setUpBeforeClass(): void
    {
        // A copy, since the user that yoke becomes may not be able to enter the build folder.
        self::$application = (new Folder())->path . '/app';
        $installed = Build::directory() . '/applications/' . static::NAME;
        is_dir($installed) || throw new \RuntimeException("$installed is missing: run scripts/test --frameworks");
        self::execute('cp', '-r', $installed, self::$application);
        self::execute('chmod', '-R', 'a+rwX', self::$application);

        self::$database = new \PDO('mysql:host=' . Databases::HOST . ';port=' . Databases::address('mariadb') . ';dbname=test');
        self::$database->exec('CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, author TEXT, text TEXT)');
        self::$database->exec('CREATE TABLE users (id INT PRIMARY KEY, name TEXT, password TEXT, remember_token TEXT)');
        $hash = password_hash('secret', PASSWORD_BCRYPT, ['cost' => 4]);
        self::$database->exec("INSERT INTO users VALUES (1, 'ada', '$hash', NULL), (2, 'bob', '$hash', NULL)");
    }

    public static function tearDownAfterClass(): void
    {
        Databases::stopAll();
    }

    protected function setUp(): void
    {
        self::$database->exec('DELETE FROM notes');
        self::$database->exec('SET GLOBAL wait_timeout = DEFAULT');
    }

    public function testServesItsRoutesOnOneBoot(): void
    {
        $server = $this->serve();

        $this->assertResponse(200, '{"hello":"Ada"}', $server->get('/json?name=Ada'));
        $this->assertResponse(200, '{"hello":"world"}', $server->get('/json'));
        $this->assertNull($server->get('/json')->header('Set-Cookie'));
        $this->assertStringContainsString('<li>Row 20 for &lt;b&gt;</li>', $server->get('/page?name=%3Cb%3E')->body);
        $this->assertSame(5, $server->get('/facts')->json()['requests']);
    }

    public function testSendsStaticFilesButNeitherSourceNorTheProject(): void
    {
        file_put_contents(self::$application . '/public/about.txt', 'About');
        file_put_contents(self::$application . '/public/other.php', '<?php echo "never"; // private');
        $server = $this->serve()->allowStderr('');

        $this->assertResponse(200, 'About', $server->get('/about.txt'));
        foreach (['/other.php', '/composer.json', '/.env', '/vendor/composer/installed.json'] as $target) {
            $response = $server->get($target);
            $this->assertSame(404, $response->status, $target);
            $this->assertStringNotContainsString('never', $response->body);
        }
        $this->assertStringNotContainsString('<?php', $server->get('/index.php')->body);
    }

    public function testTwoUsersNeverSeeEachOthersData(): void
    {
        $server = $this->serve();
        $users = $this->logIn($server);

        for ($round = 0; $round < 5; $round++) {
            $this->assertApart($server, $users);
        }
        $this->assertGreaterThan(20, $server->get('/facts')->json()['requests']);
    }

    public function testUsersStayLoggedInAcrossWorkersAndReloads(): void
    {
        $server = $this->serveOnThreeWorkers('3');
        $users = $this->logIn($server);
        $this->assertSame(0, $server->command('reload')->exitCode);

        $pending = array_map(fn ($user) => $user->begin('/park'), $users);
        $server->gate()->waitForArrival(2);
        $this->assertNull($server->get('/me')->json()['user']);
        $server->gate()->open();

        $this->assertSame(['ada' => 'ada', 'bob' => 'bob'], array_map(fn ($client) => $client->read()->json(), $pending));
        $this->assertApart($server, $users);
    }

    public function testRequestsDoNotOverlapEvenWhenOneParks(): void
    {
        $server = $this->serve(['WORKER_MAX_CONCURRENCY' => 8, 'RUNTIME_HOOKS' => 'sleep']);
        $users = $this->logIn($server);

        $ada = $users['ada']->begin('/park');
        $server->gate()->waitForArrival();
        $bob = $users['bob']->begin('/park');
        $server->waitForMetric('oxphp_queue_depth', 1);
        $this->assertNull(Wait::poll(fn () => $server->gate()->arrivals() > 1 ?: null, 0.3));
        $server->gate()->open();

        $this->assertSame(['ada', 'bob'], [$ada->read()->json(), $bob->read()->json()]);
    }

    public function testThePoolIsDynamicUnlessItsSizeIsGiven(): void
    {
        $dynamic = $this->serve(['PHP_WORKERS' => null]);
        $fixed = $this->serve(['PHP_WORKERS' => 2]);

        $this->assertLessThan($dynamic->metric('oxphp_workers_max'), $dynamic->metric('oxphp_workers_min'));
        $this->assertSame([2, 2], [$fixed->metric('oxphp_workers_min'), $fixed->metric('oxphp_workers_max')]);
    }

    public function testAFormNeedsItsOwnSessionsToken(): void
    {
        $server = $this->serve();
        ['ada' => $ada, 'bob' => $bob] = $users = $this->logIn($server);

        $this->assertSame(419, $ada->post('/draft', ['text' => 'forged'])->status);
        $this->assertSame(419, $ada->post('/draft', ['text' => 'forged', '_token' => $bob->token()])->status);
        $this->assertApart($server, $users);
    }

    public function testAFlashMessageIsShownOnceAndToItsUser(): void
    {
        ['ada' => $ada, 'bob' => $bob] = $this->logIn($this->serve());

        $ada->post('/draft', ['text' => 'a poem', '_token' => $ada->token()]);

        $flashes = array_map(fn ($user) => $user->get('/me')->json()['flash'], [$bob, $ada, $ada]);
        $this->assertSame([null, 'Saved a poem', null], $flashes);
    }

    public function testAnUploadCanBeMoved(): void
    {
        $server = $this->serve();
        foreach (['a.bin' => random_bytes(300_000), 'b.txt' => 'small'] as $name => $bytes) {
            $body = "--b0undary\r\nContent-Disposition: form-data; name=\"file\"; filename=\"$name\"\r\n\r\n$bytes\r\n--b0undary--\r\n";
            $response = $server->post('/upload', $body, ['Content-Type' => 'multipart/form-data; boundary=b0undary']);
            $this->assertSame([$name, md5($bytes)], $response->json());
        }
    }

    public function testAStreamArrivesPieceByPiece(): void
    {
        $server = $this->serve();

        $client = $server->begin('/stream');
        $this->assertSame(200, $client->readHead()->status);
        $this->assertSame('first;', $client->readPiece());
        $server->gate()->open();

        $this->assertSame(['second', null], [$client->readPiece(), $client->readPiece()]);
        $this->assertSame(2, $server->get('/facts')->json()['requests']);
    }

    public function testTheOrmReadsWhatIsInTheDatabaseNow(): void
    {
        ['ada' => $ada, 'bob' => $bob] = $this->logIn($this->serve());

        $this->assertSame(['one'], $ada->get('/notes?add=one')->json());
        $this->assertSame(['two'], $bob->get('/notes?add=two')->json());
        $this->assertSame(['one', 'three'], $ada->get('/notes?add=three')->json());
        self::$database->exec("UPDATE notes SET text = 'edited' WHERE text = 'one'");
        $this->assertSame(['edited', 'three'], $ada->get('/notes')->json());
    }

    public function testATransactionThatWasLeftOpenTakesInNobodyElsesWrite(): void
    {
        $server = $this->serve()->allowLog('transaction');
        ['ada' => $ada, 'bob' => $bob] = $this->logIn($server);

        $this->assertSame(403, $ada->get('/abandon')->status);
        $this->assertSame(['kept'], $bob->get('/notes?add=kept')->json());

        $this->assertSame(['kept'], self::$database->query('SELECT text FROM notes')->fetchAll(\PDO::FETCH_COLUMN));
        $this->assertSame([], $ada->get('/notes')->json());
    }

    public function testTheFirstRequestAfterTheDatabaseDroppedAnIdleConnectionSucceeds(): void
    {
        self::$database->exec('SET GLOBAL wait_timeout = 3');
        $server = $this->serve();
        $ada = $this->logIn($server)['ada'];
        $this->assertSame(['one'], $ada->get('/notes?add=one')->json());

        $others = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = 'test' AND id <> CONNECTION_ID()";
        $this->waitUntil(fn () => self::$database->query($others)->fetchColumn() == 0, 'the connection to be dropped');

        $this->assertSame(['one', 'two'], $ada->get('/notes?add=two')->json());
        $this->assertSame([], $server->logs('recycled'));
    }

    public function testAnExceptionGetsTheFrameworksPageAndKeepsTheWorker(): void
    {
        $server = $this->serve()->allowStderr('');
        $users = $this->logIn($server);

        $response = $users['ada']->get('/end/throw');

        $this->assertSame(500, $response->status);
        $this->assertStringContainsString('<html', $response->body);
        $this->assertStringNotContainsString('Broken for', $response->body);
        $this->waitUntil(fn () => str_contains($server->process->stderr(), 'Broken for ada'), 'the exception in the log');
        $this->assertApart($server, $users);
        $this->assertSame([], $server->logs('recycled'));
    }

    public function testInDebugModeAnExceptionAndADumpAreShown(): void
    {
        $server = $this->serve(static::DEBUG)->allowStderr('');
        $users = $this->logIn($server);

        foreach (['ada', 'bob'] as $name) {
            $response = $users[$name]->get('/end/throw');
            $this->assertSame(500, $response->status);
            $this->assertStringContainsString("Broken for $name", $response->body);
            $this->assertStringContainsString("Dumped for $name", $users[$name]->get('/end/dd')->body);
        }
        $this->assertApart($server, $users);
    }

    public static function endings(): array
    {
        return [
            'dd()' => ['dd', 500, null],
            'a redirect with exit' => ['exit', 303, null],
            'a timeout' => ['timeout', 504, 'Maximum execution time'],
            'a fatal error' => ['fatal', 500, 'Cannot redeclare'],
            'no memory' => ['memory', 500, 'Allowed memory size'],
        ];
    }

    /** @dataProvider endings */
    #[\PHPUnit\Framework\Attributes\DataProvider('endings')]
    public function testAHandlerThatDoesNotReturnCostsItsWorkerAndLeaksNothing(string $how, int $status, ?string $error): void
    {
        $server = $this->serve();
        $users = $this->logIn($server);
        if ($error !== null) {
            $server->expectLog($error)->allowLog('Worker scheduled for recycling')->allowStderr('');
        }

        foreach (['ada', 'bob'] as $name) {
            $response = $users[$name]->get("/end/$how");

            $this->assertSame($status, $response->status);
            $this->assertSame($how === 'exit' ? "/bye/$name" : null, $response->header('Location'));
            $this->assertSame($how === 'dd', str_contains($response->body, "Dumped for $name"));
            $this->assertSame(1, $server->get('/facts')->json()['requests']);
            $this->assertApart($server, $users);
        }
    }

    public function testWorkGoesOnAfterTheResponse(): void
    {
        $server = $this->serve();

        $this->assertResponse(200, 'sent', $server->get('/after'));
        $server->gate()->waitForArrival();
        $this->assertSame([], $server->notes());
        $server->gate()->open();

        $this->assertSame(['after'], $server->waitForNotes());
    }

    public function testEachRequestCanLogToStandardError(): void
    {
        $server = $this->serve()->allowStderr('A line for the log');

        for ($count = 1; $count <= 3; $count++) {
            $this->assertResponse(200, 'logged', $server->get('/log'));
            $this->waitUntil(fn () => substr_count($server->process->stderr(), 'A line for the log') === $count, 'the line');
        }
    }

    public function testAReloadUnderLoadLosesNoRequestAndNoLogin(): void
    {
        $server = $this->serveOnThreeWorkers('1:3');
        $users = $this->logIn($server);
        $this->editJsonRoute(function () use ($server, $users) {
            for ($round = 0; $round < 2; $round++) {
                $reload = $this->spawn([Build::program(), 'reload', '--control-socket', "$server->dir/yoke.sock"]);
                $this->waitUntil(function () use ($server, $users, $reload) {
                    $isLast = !$reload->isRunning();
                    $pending = array_map(fn ($user) => $user->begin('/me'), $users);
                    $this->assertSame(array_fill(0, 8, 200), array_column($server->getAll(array_fill(0, 8, '/page')), 'status'));
                    foreach ($pending as $name => $client) {
                        $this->assertSame($name, $client->read()->json()['user']);
                    }
                    return $isLast;
                }, 'the reload', 60);
                $this->assertSame(0, $reload->wait()->exitCode);
            }
            $this->assertSame(['hello' => 'edited'], $server->get('/json')->json());
        });
    }

    public function testWithWatchAnEditIsServed(): void
    {
        $server = $this->serve(['YOKE_WATCH' => 'true']);
        $this->assertSame(['hello' => 'world'], $server->get('/json')->json());

        $this->editJsonRoute(fn () => $this->waitUntil(fn () => $server->get('/json')->json() === ['hello' => 'edited'], 'the edit'));
    }

    public function testMemoryStaysFlatOver100000Requests(): void
    {
        $server = $this->serve(['QUEUE_WAIT_TIMEOUT_MS' => 60_000]);
        $users = $this->logIn($server);
        // Nearly all are cheap, but each kind of request is there often enough for a leak of its own to show.
        $serve = function (int $thousands) use ($server, $users) {
            $clients = array_map(fn () => $server->connect(), range(1, 10));
            for ($round = 0; $round < $thousands * 10; $round++) {
                foreach ($clients as $index => $client) {
                    $target = ($index === 0 ? '/page' : '/json') . "?name=n$round";
                    $client->send(str_repeat(Client::format('GET', $target), 10));
                }
                foreach ($clients as $client) {
                    $this->assertSame(array_fill(0, 10, 200), array_map(fn () => $client->read()->status, range(1, 10)));
                }
                $this->assertSame('ada', $users['ada']->get('/me')->json()['user']);
                $this->assertSame([], $users['bob']->get('/notes')->json());
            }
            return $server->get('/facts')->json();
        };

        $warm = $serve(2);
        $last = $serve(98);

        $this->assertGreaterThan(100_000, $last['requests']);
        $this->assertLessThan(98_000, $last['memory'] - $warm['memory'], 'Under one byte for each request');
    }

    /** Runs `yoke serve` in the application's folder, or in `$folder` below it. */
    protected function serve(array $env = [], ?array $arguments = null, string $folder = '', array $ini = []): Server
    {
        return $this->start($env, $arguments, $folder, $ini)->waitUntilReady()
            ->allowDescriptors(4)
            ->allowDescriptors(3, 'pipe');
    }

    protected function start(array $env = [], ?array $arguments = null, string $folder = '', array $ini = []): Server
    {
        return $this->launch(
            '',
            env: $env + [
                'WORKER_MODE_ENABLED' => null, 'ENTRY_FILE' => null, 'DOCUMENT_ROOT' => null,
                'ADAPTERS' => Build::adapters(), 'BCRYPT_ROUNDS' => 4,
                'DB_HOST' => Databases::HOST, 'DB_PORT' => Databases::address('mariadb'),
            ],
            ini: $ini + ['auto_prepend_file' => '{dir}/prepend.php'],
            files: ['prepend.php' => file_get_contents(__DIR__ . '/prepend.php')],
            args: ['serve', ...$arguments ?? static::ARGUMENTS],
            wrapper: ['env', '-C', self::$application . $folder],
        );
    }

    /** What follows `yoke serve` in a command of the manual. */
    protected static function argumentsOf(Example $command): array
    {
        return array_slice($command->with([':8080' => '127.0.0.1:0'])->args(), 1);
    }

    /** @return Visitor[] two users by name, each with a draft of their own in the session */
    protected function logIn(Server $server): array
    {
        $users = ['ada' => new Visitor($server), 'bob' => new Visitor($server)];
        foreach ($users as $name => $user) {
            $this->assertStringEndsWith('/me', (string) $user->logIn($name)->header('Location'));
            $this->assertSame(302, $user->post('/draft', ['text' => "by $name", '_token' => $user->token()])->status);
            $this->assertSame("Saved by $name", $user->get('/me')->json()['flash']);
        }
        return $users;
    }

    protected function assertApart(Server $server, array $users): void
    {
        foreach ($users as $name => $user) {
            $this->assertSame(['user' => null, 'draft' => null, 'flash' => null], $server->get('/me')->json());
            $this->assertSame(['user' => $name, 'draft' => "by $name", 'flash' => null], $user->get('/me')->json());
        }
    }

    /** Runs `$meanwhile` with one of the application's files changed. */
    protected function edit(string $name, string $old, string $new, callable $meanwhile): void
    {
        $path = self::$application . "/$name";
        $original = file_get_contents($path);
        $replace = fn ($text) => file_put_contents("$path.new", $text) && rename("$path.new", $path);
        $this->assertStringContainsString($old, $original);
        $replace(str_replace($old, $new, $original));
        try {
            $meanwhile();
        } finally {
            $replace($original);
        }
    }

    /** Threads have their descriptors in the engine, which may be counted while only the first is there. */
    private function serveOnThreeWorkers(string $size): Server
    {
        $server = $this->serve(['PHP_WORKERS' => $size]);
        foreach (EnginePhp::get()->zts ? ['eventfd', 'eventpoll', 'prepend.php'] : [] as $kind) {
            $server->allowDescriptors(2, $kind);
        }
        return $server;
    }

    private function editJsonRoute(callable $meanwhile): void
    {
        $this->edit(static::JSON_ROUTE, "'world'", "'edited'", $meanwhile);
    }

    private static function execute(string ...$command): void
    {
        $result = Process::run($command, seconds: 120);
        $result->exitCode === 0 || throw new \RuntimeException($result->stderr);
    }
}
