<?php

namespace Yoke\Tests;

/** An update can replace libphp under a built engine. */
final class FatalLibphpTest extends FatalCase
{
    /** One machine has one release, so it is the engine's record of the release it was built for that is changed. */
    public function testOnAnotherReleaseEachFatalErrorRecyclesTheWorker(): void
    {
        $version = $this->enginePhp()->version;
        $other = substr_replace($version, '7', 0, 1);
        $folder = new Folder();
        chmod($folder->path, 0755);
        $program = str_replace("$version\0", "$other\0", file_get_contents(Build::program('yoke-engine')));
        $server = $this->routes(
            ['fatal' => 'register_shutdown_function("note", "shutdown"); fatal();', 'throw' => 'throw new Exception();'],
            env: ['PHP_ENGINE' => $folder->write('yoke-engine', $program, 0755)],
        )->allowLog('PHP: ', 'ERROR')->expectLog('on another libphp', 'WARN', times: 1);
        $fields = $server->waitForLog('built for another release of PHP', 'WARN')->fields;
        $this->assertSame([$other, $version], [$fields['built_for'], $fields['running']]);

        $life = $server->get('/throw')->header('X-Life');
        $this->assertSame($life, $this->assertHealthy($server));
        $neighbour = $this->parkNeighbour($server);
        $this->assertSame([500, ['shutdown']], [$server->get('/fatal')->status, $server->notes()]);
        $this->assertNotSame($life, $this->assertHealthy($server));
        $this->assertSame(self::HEALTHY, $this->releaseNeighbour($server, $neighbour)->json());
    }

    /** A copy has the size that the structure had at build time, and a later release writes past its end. */
    public function testTheEngineKeepsNoCopyOfPhpsGlobals(): void
    {
        $relocations = Process::run(['readelf', '--relocs', '--wide', Build::program('yoke-engine')], ['PATH' => getenv('PATH')])->stdout;
        $this->assertStringContainsString('zend_error_cb', $relocations);
        $this->assertSame([], preg_grep('/_COPY .*_globals/', explode("\n", $relocations)));
    }
}
