<?php

namespace Yoke\Tests;

/** What `yoke serve` makes of a folder, and what adapters ask of the server. tests/frameworks has real applications. */
final class ApplicationTest extends ServerTestCase
{
    private const UNSET = ['WORKER_MODE_ENABLED' => null, 'ENTRY_FILE' => null, 'DOCUMENT_ROOT' => null];
    private const SYMFONY = ['config/bundles.php' => '', 'public/index.php' => ''];
    private const LARAVEL = ['artisan' => '', 'public/index.php' => ''];
    private const VENDOR = ['vendor/autoload.php' => ''];

    /** Enough of a Symfony application for the ready script to run. */
    private const RUNNABLE = self::VENDOR + [
        'symfony.lock' => '',
        'vendor/autoload_runtime.php' => '<?php oxphp_worker(fn () => print Yoke\working_directory());',
        'public/index.php' => '<?php require "../vendor/autoload_runtime.php";',
    ];

    public static function refusals(): array
    {
        return [
            'no vendor' => [self::SYMFONY, [], 'run "composer install"'],
            'no runtime' => [self::SYMFONY + self::VENDOR, [], 'run "composer require symfony/runtime"'],
            'no Octane' => [self::LARAVEL + self::VENDOR, [], 'run "composer require laravel/octane"'],
            'an unknown folder' => [['public/index.php' => ''], ['.'], '"yoke serve --root public"'],
            'the project as the root' => [self::LARAVEL, ['--root', '.'], 'name its public folder'],
            'the same with a script' => [self::SYMFONY, ['worker.php', '--root', '.'], 'name its public folder'],
            'any project as the root' => [['composer.json' => '', 'public/index.php' => ''], ['--root=.'], 'name its public folder'],
            'one with another public folder' => [['composer.json' => '', 'web/index.php' => ''] + self::VENDOR, ['--root=.'], 'name its public folder'],
        ];
    }

    /** @dataProvider refusals */
    #[\PHPUnit\Framework\Attributes\DataProvider('refusals')]
    public function testSaysWhatToDo(array $files, array $arguments, string $advice): void
    {
        $result = $this->runToExit(env: self::UNSET, files: $files, args: ['serve', ...$arguments]);

        $this->assertSame(1, $result->exitCode);
        $this->assertStringContainsString($advice, $result->logs('config error')[0]->fields['error']);
    }

    public function testAnUnknownWorkingDirectoryIsNeverServed(): void
    {
        $folder = new Folder();
        $folder->write('index.html', '');

        $result = $this->yoke(['config', '--check'], cwd: $folder->path);

        $this->assertStringContainsString("There is no Symfony or Laravel application in \"$folder->path\"", $result->stdout);
        $this->assertStringContainsString(is_dir('/var/www/html/public') ? 'the default DOCUMENT_ROOT' : 'INVALID', $result->stdout);
    }

    public function testANamedScriptOrRootIsServedAsItIs(): void
    {
        $files = ['public/index.php' => '<?php echo "classic";'] + self::LARAVEL;

        $worker = $this->worker('echo "worker";', env: self::UNSET, files: $files, args: ['serve', 'worker.php']);
        $classic = $this->server('', env: self::UNSET, files: $files, args: ['serve', '--root', 'public']);

        $this->assertSame(['worker', 'classic'], [$worker->get()->body, $classic->get()->body]);
    }

    public function testWarnsOfWhatItsUserCannotWriteOrRead(): void
    {
        $folder = new Folder();
        $files = self::LARAVEL + self::VENDOR + ['storage/logs/.keep' => '', 'bootstrap/cache/.keep' => ''];
        array_map($folder->write(...), array_keys($files), $files);
        $folder->write('.env', '', 0);
        chmod("$folder->path/storage/logs", 0555);

        $report = $this->yoke(['config', '--check', '--worker-mode=false'], cwd: $folder->path)->stdout;

        $this->assertStringContainsString('config: OK', $report);
        $this->assertStringContainsString('Laravel writes to storage/logs', $report);
        $this->assertStringNotContainsString('bootstrap/cache', $report);
        $this->assertStringContainsString('cannot read .env', $report);
    }

    public function testCodeThatItsUserCannotReadIsAFault(): void
    {
        $folder = new Folder();
        array_map($folder->write(...), array_keys(self::LARAVEL), self::LARAVEL);
        $folder->write('vendor/autoload.php', '', 0);

        $report = $this->yoke(['config', '--check', '--worker-mode=false'], cwd: $folder->path)->stdout;

        $this->assertStringContainsString('config: INVALID', $report);
        $this->assertStringContainsString('cannot read vendor/autoload.php', $report);
    }

    public function testAProjectWithItsOwnIndexCanBeTheRoot(): void
    {
        $files = ['composer.json' => '', 'index.php' => '<?php echo "whole";'] + self::VENDOR;

        $this->assertResponse(200, 'whole', $this->server('', env: self::UNSET, files: $files, args: ['serve', '--root=.'])->get());
    }

    public function testAReloadFollowsTheLinkToANewRelease(): void
    {
        Build::adapters();
        $folder = new Folder();
        foreach (self::RUNNABLE as $name => $text) {
            $folder->write("one/$name", $text);
            $folder->write("two/$name", $text);
        }
        symlink('one', "$folder->path/current");
        $server = $this->server('', env: self::UNSET, args: ['serve', 'current'], folder: $folder);
        $this->assertSame("$folder->path/one", $server->get()->body);

        unlink("$folder->path/current");
        symlink('two', "$folder->path/current");
        $this->assertSame(0, $server->command('reload')->exitCode);

        $this->assertSame("$folder->path/two", $server->get()->body);
    }

    public function testAnInstalledProgramFindsItsScriptsInShare(): void
    {
        $prefix = new Folder();
        $program = $prefix->write('bin/yoke', file_get_contents(Build::program()), 0755);
        $prefix->write('bin/php', 'the interpreter, as in /usr/bin');
        $files = Folder::filesOf(Build::adapters(), 'share/yoke/php/') + self::RUNNABLE;
        array_map($prefix->write(...), array_keys($files), $files);

        $check = [$program, 'config', '--check', '--engine', Build::program('yoke-engine')];
        $this->assertStringContainsString('config: OK', Process::run($check, Build::environment(), $prefix->path)->stdout);
        unlink("$prefix->path/share/yoke/php/workers/symfony.php");
        $this->assertStringContainsString('INVALID', Process::run($check, Build::environment(), $prefix->path)->stdout);
    }

    public function testAWorkerThatForbidsOverlapLeavesRequestsQueuedWhileOneParks(): void
    {
        $server = $this->worker('
            note("in");
            isset($_GET["park"]) && gate(park: true);
            note("out");', boot: 'Yoke\forbid_overlap();');
        $server->get();

        $first = $server->begin('/?park');
        $server->gate()->waitForArrival();
        $second = $server->begin();
        $server->waitForMetric('oxphp_queue_depth', 1);
        $server->gate()->open();
        $first->read();
        $second->read();

        $this->assertSame(['in', 'out', 'in', 'out', 'in', 'out'], $server->notes());
    }

    public function testAPreferredDynamicPoolShrinksAndGrows(): void
    {
        $env = ['PHP_WORKERS' => null, 'PHP_WORKERS_IDLE_SECONDS' => 1];
        $server = $this->worker('gate();', boot: 'Yoke\prefer_dynamic_pool();', env: $env);
        $least = $server->metric('oxphp_workers_min');
        $this->assertLessThan($server->metric('oxphp_workers_max'), $least);
        $server->waitForMetric('oxphp_workers_current', $least);

        $pending = array_map(fn () => $server->begin(), range(0, $least));

        $server->gate()->waitForArrival($least + 1)->open();
        $this->assertSame([200], array_unique(array_map(fn ($client) => $client->read()->status, $pending)));
    }

    public function testAGivenSizeWinsOverThePreference(): void
    {
        foreach (['3' => 3, '2:3' => 2] as $size => $least) {
            $server = $this->worker('', boot: 'Yoke\prefer_dynamic_pool();', env: ['PHP_WORKERS' => $size]);
            $this->assertSame([$least, 3], [$server->metric('oxphp_workers_min'), $server->metric('oxphp_workers_max')]);
        }
    }

    public function testARequestCannotMakeTheBootstrapsWishes(): void
    {
        $server = $this->worker('try { ("Yoke\\\\" . $_GET["f"])(); } catch (Error $error) { echo $error->getMessage(); }');

        foreach (['forbid_overlap', 'prefer_dynamic_pool'] as $name) {
            $this->assertSame("Yoke\\$name() can only be called in a worker's bootstrap", $server->get("/?f=$name")->body);
        }
    }
}
